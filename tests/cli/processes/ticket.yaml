name: ticket
initial: open
states:
  open:
    on: {taken: working}
  working:
    on: {solved: closed}
  closed: {end: completed}
