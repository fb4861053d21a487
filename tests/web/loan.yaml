# Thirty states, for the Monitor's tests and benchmark.
name: loan
description: A consumer loan, from the application to the last repayment.
input:
  applicant: str
  amount: {type: decimal, gt: 0}
events:
  approve: {rate: {type: decimal, description: percent a year}}
  ask_for_more: {reason: str}
watchdog: {error: 0s}
initial: validate
on:
  withdraw: withdrawn
states:
  validate: {run: check_application, next: identify, catch: {Declined: declined}}
  identify: {run: verify_identity, next: screen, catch: {Declined: await_passport}}
  await_passport: {on: {uploaded: identify}, after: {delay: 7d, to: expired}}
  screen: {run: screen_sanctions, next: gather, catch: {Declined: compliance}}
  compliance: {on: {clear: gather, report: reported}, alert_after: 1d}
  gather:
    parallel:
      bureau: {run: fetch_credit_file}
      bank: {run: fetch_statements}
    next: score
  score: {run: score_risk, next: route}
  route:
    next:
      - {when: input.amount > 50000, to: committee}
      - {when: input.amount > 10000, to: underwrite}
      - to: price
  committee: {on: {approve: price, reject: declined}, alert_after: 5d}
  underwrite: {on: {approve: price, reject: declined, ask_for_more: await_documents}, alert_after: 4h}
  await_documents: {on: {uploaded: underwrite}, after: {delay: 14d, to: expired}}
  price: {run: price_loan, next: offer}
  offer: {run: send_offer, on: {accept: draft_contract}, after: {delay: 3d, to: remind}}
  remind: {run: send_reminder, on: {accept: draft_contract}, after: {delay: 11d, to: expired}}
  draft_contract: {run: draft_contract, next: await_signature}
  await_signature: {on: {signed: open_account}, after: {delay: 14d, to: expired}}
  open_account: {run: open_account, undo: close_account, next: mandate}
  mandate: {run: set_up_mandate, next: pay_out}
  pay_out: {run: transfer_money, delivery: at_most_once, next: register}
  register: {settle: true, run: report_to_bureau, next: active}
  active: {on: {repaid: close}, after: {delay: 30d, to: collect}}
  collect: {run: collect_instalment, next: active, catch: {Declined: arrears}}
  arrears: {run: send_reminder, on: {paid: active}, after: {delay: 90d, to: written_off}}
  close: {run: close_account, next: closed}
  closed: {end: completed}
  declined: {end: cancelled}
  expired: {end: cancelled}
  reported: {end: cancelled}
  withdrawn: {end: cancelled}
  written_off: {end: cancelled}
