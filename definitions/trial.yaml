name: trial
description: An account is premium until it subscribes or 30 days pass.

input:
  account: str

events:
  subscribed:                      # the event's data is checked when it is sent
    plan: {type: str, enum: [monthly, yearly]}

keep_for: 90d

initial: upgrade
states:
  upgrade:
    run: grant_premium
    args: {account: =input.account}
    undo: revoke_premium           # a cancelled trial loses premium too
    next: premium

  # Waiting costs one row in the database, and survives any restart. A billing webhook should `send`
  # the event: if it comes before this state is reached, it is kept until then.
  premium:
    on:
      subscribed:
        to: customer
        set: {plan: =event.data.plan}
    after: {delay: 30d, to: downgrade}

  downgrade:
    run: revoke_premium
    args: {account: =input.account}
    next: expired

  customer:
    end: completed
    output: {plan: =vars.plan}

  expired:
    end: completed
    output: {plan: null}
