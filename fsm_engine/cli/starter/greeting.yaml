# yaml-language-server: $schema=_schema.json
#
# A process is a state table. Each state may run one step of greeting.py, and lists its ways out.
name: greeting
description: Write a greeting, wait for someone to approve it, then deliver it.

input:                              # checked before an instance exists
  name: {type: str, default: world}

initial: write
states:
  write:
    run: write_greeting             # its result is checkpointed as steps.write
    args:
      name: =input.name             # a leading = makes a value an expression
    next: review

  review:                           # no step: it waits, and costs one row meanwhile
    on:
      approved: deliver             # fsm fire ID approved
      rejected: dropped
    after: {delay: 3d, to: dropped} # a timer that outlives restarts

  deliver:
    run: deliver_greeting
    args:
      text: =steps.write
    retry: {attempts: 3}            # with backoff, if the step raises
    next: done

  done:
    end: completed
    output: =steps.write

  dropped: {end: cancelled}
