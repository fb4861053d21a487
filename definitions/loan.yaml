# A loan, in the words of those who grant it. Its callers need these tokens (see docs/how-to/permissions.md):
#   shop:SECRET:start+process=loan   kyc:SECRET:signal+process=loan   ann:SECRET:role=credit
name: loan
description: A customer is identified, credit officers decide, and the money is paid out.

input:
  customer: str
  amount: {type: decimal, gt: 0}
  account: str
  email: str
  requester: str                   # the colleague who entered it

events:
  kyc_result:
    passed: bool
  rejected:
    reason: {type: str, default: "", description: The customer is told this.}

identifiers:
  customer: =input.customer        # one open loan for each customer
  kyc: =steps.start_kyc.ref        # all that the provider's webhook knows

labels:
  email: =input.email

calendar:                          # with the extra `holidays`, add for example `holidays: DE-BY`
  timezone: Europe/Berlin

vars:
  deciders: [credit]

invariants:
  no payout without approval: {state: payout, only_after: {state: review, event: approved}}
  no review before the identity check: {state: review, only_after: {state: await_kyc, event: kyc_result}}
  it is paid out once: {state: payout, at_most: 1}
  a refused loan is not paid: {state: refused, never_with: payout}

initial: start_kyc
states:
  start_kyc:
    run: open_identity_check
    args: {customer: =input.customer}
    next: await_kyc

  await_kyc:
    on:
      kyc_result:
        - {when: event.data.passed, to: review}
        - refused
    after: {delay: 14d, to: refused}

  review:
    description: Check the customer's standing, and decide.
    task:
      title: =f"Loan of {input.amount} to customer {input.customer}"
      roles: =vars.deciders
      exclude: [=input.requester]
      approvals:
        approved: =2 if input.amount > 5000 else 1
      due: =add_workdays(now, 2)
    on:
      approved:
        to: payout
        set: {approved_by: =event.actors}
      rejected:
        - {when: not event.data.reason, refuse: Say why.}
        - refused
    after:                         # once it is overdue, the head of credit may decide too
      at: =add_workdays(now, 2)
      set: {deciders: [credit, head_of_credit]}

  payout:
    run: pay_out
    args:
      account: =input.account
      amount: =input.amount
    delivery: at_most_once
    next: granted

  granted:
    end: completed
    output:
      transfer: =steps.payout
      approved_by: =vars.approved_by

  refused: {end: cancelled}
