name: payout
initial: pay
states:
  pay: {run: pay, delivery: at_most_once, next: done}
  done: {end: completed}
