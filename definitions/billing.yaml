name: billing
description: Charge every customer for one month. A failure repeats one customer, and never the whole run.

input:
  month: str
  customers:
    type: list
    items:
      type: dict
      fields:
        id: str
        amount: {type: decimal, gt: 0}

initial: bill
states:
  bill:
    for_each: =input.customers
    max_parallel: 20               # spares the gateway, and leaves room for other instances
    do:
      initial: charge
      states:
        charge:
          run: charge_customer
          args: {customer: =item.id, amount: =item.amount}
          # The same in a second run for this month, so nobody pays twice.
          idempotency_key: =f"{input.month}/{item.id}"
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
