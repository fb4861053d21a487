# Each key of branches and calls, and each form of a branch.
name: every branch
input: {rows: list, n: int}
initial: vet
states:
  vet:
    parallel:
      quick: {run: work, undo: unwork, description: Just work.}
      slow:
        when: input.n > 1
        initial: wait
        states:
          wait: {on: {go: {to: done, set: {by: =event.actor}}}}
          done: {end: completed, output: =vars.by}
    join: any
    catch: {BranchCancelled: done}
    next: spread
  spread:
    for_each: =input.rows
    max_parallel: 3
    join: =input.n
    do:
      for_each: [1, =index]
      do: {call: every branch, input: {rows: [], n: =item}}
    next: again
  again: {call: every branch, input: =input, detach: true, next: done}
  done: {end: completed}
