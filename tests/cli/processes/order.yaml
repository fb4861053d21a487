name: order
input:
  amount: {type: decimal, default: "19.90"}
  trouble: {type: str, default: none}
events:
  approved: {by: str}
initial: charge
states:
  charge:
    run: charge
    args: {amount: =input.amount, trouble: =input.trouble}
    retry: {delay: 150ms, factor: 1}
    undo: refund
    catch: {Fraud: rejected}
    next: review
  review:
    on:
      approved: {to: done, set: {approver: =event.data.by}}
      rejected: rejected
  done: {end: completed, output: {receipt: =steps.charge}}
  rejected: {end: cancelled}
