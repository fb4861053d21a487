# Each reply of the model is checkpointed, so after a crash the loop goes on where it was.
# Only a call that was in flight at that moment is made, and paid for, again.
name: agent
description: Ask a model, run the tool it picks, and repeat until it answers or the budget is spent.

input:
  task: str
  budget: {type: decimal, gt: 0, default: 1}

vars:
  spent: 0
  transcript: []

keep_for: 30d                      # transcripts are large, and soon of no interest

initial: check_budget
states:
  check_budget:                    # a call's cost is known only afterwards, so the last may overshoot
    next:
      - when: vars.spent >= input.budget
        to: out_of_budget
      - to: think

  think:
    run: ask_model
    args:
      task: =input.task
      transcript: =vars.transcript
    timeout: 2m
    next:
      to: choose
      set: {spent: =vars.spent + steps.think.cost}

  choose:
    next:
      - when: steps.think.tool is None
        to: answered
      - when: steps.think.tool in ["search"]     # harmless tools; any other needs a person's word
        to: act
      - to: approval

  approval:
    alert_after: 4h
    on:
      approved: act
      rejected:                    # the model is told, and may try another way
        to: check_budget
        append:
          transcript: {tool: =steps.think.tool, rejected_by: =event.actor}
    after: {delay: 1d, to: abandoned}

  act:
    run: run_tool
    args:
      tool: =steps.think.tool
      argument: =steps.think.text
    next:
      to: check_budget
      append:
        transcript: {tool: =steps.think.tool, argument: =steps.think.text, result: =steps.act}

  answered:
    end: completed
    output: {answer: =steps.think.text, spent: =vars.spent}

  out_of_budget:
    end: completed
    output: {answer: null, spent: =vars.spent}

  abandoned: {end: cancelled}
