name: contract
description: A contract needs all five approvers, who are reminded after three days and have two weeks.

input:
  contract_id: str
  approvers: {type: list, items: str, default: [legal, finance, security, privacy, sales]}

initial: approval
states:
  approval:
    for_each: =input.approvers     # one branch each, all at once; the default join is `all`
    do:
      initial: ask
      states:
        ask:
          run: write_to_approver
          args:
            approver: =item
            text: =f"Please review contract {input.contract_id}."
          next: wait
        wait:
          # An event for the contract is offered to each branch in turn, so the guard picks the right one.
          # Answer with `send`, which keeps the event while a message is going out; `fire` is refused then.
          on: &answers
            approve: {when: event.actor == item, to: approved}
            reject: {when: event.actor == item, to: rejected}
          after: {delay: 3d, to: remind}
        remind:                    # only those who have not answered get here
          run: write_to_approver
          args:
            approver: =item
            text: =f"Contract {input.contract_id} still needs your review."
          on: *answers
        approved: {end: completed, output: =item}
        rejected: {end: cancelled}
    next: approved
    catch:
      BranchCancelled: rejected    # one "no" is enough, and the other branches are cancelled
    after: {delay: 14d, to: expired}

  approved:
    end: completed
    output: {approved_by: =steps.approval}

  rejected: {end: cancelled}
  expired: {end: cancelled}
