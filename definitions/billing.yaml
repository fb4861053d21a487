name: billing
description: Charge every customer of a shop for one month. A failure repeats one customer, and never the whole run.

input:
  shop: {type: str, default: main}
  urgent: {type: bool, default: false}
  month: str
  customers:
    type: list
    items:
      type: dict
      fields:
        id: str
        amount: {type: decimal, gt: 0}

tenant: =input.shop                # shops take turns, so a large one keeps no small one waiting
priority: "=1 if input.urgent else 5"
pools:
  gateway:
    concurrency: 20
    per_tenant: {concurrency: 5}
    breaker: {failures: 10, probe: 30s}   # in an outage the charges wait, and use up no attempts

initial: bill
states:
  bill:
    for_each: =input.customers
    max_parallel: 20               # keeps the queue short
    do:
      initial: charge
      states:
        charge:
          run: charge_customer
          pool: gateway
          args: {customer: =item.id, amount: =item.amount}
          # The same in a second run for this month, so nobody pays twice.
          idempotency_key: =f"{input.shop}/{input.month}/{item.id}"
          catch:
            CardDeclined: unpaid   # expected, so the branch deals with it and still completes
          next: paid
        paid:
          end: completed
          output: {customer: =item.id, paid: =item.amount}
        unpaid:
          end: completed
          output: {customer: =item.id, paid: 0}
    # Any other failure lets the rest finish, and then stops the run in error. `resume` runs only the failed.
    next: done

  done:
    end: completed
    output:
      collected: =sum([each.paid for each in steps.bill])
      unpaid: =[each.customer for each in steps.bill if each.paid == 0]
