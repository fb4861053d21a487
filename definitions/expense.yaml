# Only states and events. With no step and no timer it needs no Python file and no worker:
# `fire` makes each move in the caller's own call, and the audit log says who made it.
name: expense
description: A claim is approved by a manager, above 1,000 by finance too, and then paid.

input:
  employee: str
  amount: {type: decimal, gt: 0}
  purpose: str

events:
  send_back:
    reason: str

vars:
  approvers: []

initial: draft
states:
  draft:
    alert_after: never             # a draft is its author's business
    on:
      submit: manager_review

  manager_review:
    alert_after: 3d
    on:
      approve:
        when: event.actor != input.employee      # nobody approves their own claim
        to: by_amount
        append: {approvers: =event.actor}

  by_amount:                       # a choice: it is left at once
    next:
      - when: input.amount > 1000
        to: finance_review
      - to: approved

  finance_review:
    alert_after: 5d
    on:
      approve:
        when: event.actor != input.employee and event.actor not in vars.approvers
        to: approved
        append: {approvers: =event.actor}

  approved:
    alert_after: 35d               # it waits for the monthly payroll
    on:
      pay: paid

  paid:
    end: completed
    output: {approvers: =vars.approvers}

  rejected: {end: cancelled}

on:                                # rows that several states share
  reject:
    from: [manager_review, finance_review]
    to: rejected
  send_back:
    from: [manager_review, finance_review]
    to: draft
    set: {approvers: [], sent_back_because: =event.data.reason}
