# Two ways to avoid doing something twice when the service knows no idempotency key.
name: payout
description: Send money to a bank account, then tell its owner.

input:
  account: str
  amount: {type: decimal, gt: 0}
  email: str

watchdog: {error: 15m, retrying: 30m}   # an unknown outcome alerts at once, whatever is set here

invariants:
  the money is sent once: {state: transfer, at_most: 1}
  no notice without money: {state: notify, only_after: transfer}
  a refused payout is never announced: {state: refused, never_with: notify}

initial: transfer
states:
  # The bank cannot be asked what it did. So if a call's outcome is unknown (a timeout, a crash), it is
  # not repeated: the instance stops in the error OutcomeUnknown. A person reads the bank statement,
  # then resumes with `result` (the money went) or with `force` (it did not: send it).
  transfer:
    run: transfer_money
    args:
      account: =input.account
      amount: =input.amount
    delivery: at_most_once
    retry: {within: 1d}            # how long to wait for a bank that says it is down
    catch:
      TransferRefused: refused
    next: notify

  # The mail service can be asked, so nobody has to: before each retry, the lookup searches for the mail.
  notify:
    run: send_notice
    args:
      to: =input.email
      text: =f"We have sent you {input.amount}, as {steps.transfer.reference}."
    lookup: find_sent_notice
    next: paid

  paid:
    end: completed
    output: {reference: =steps.transfer.reference}

  refused: {end: cancelled}
