# Each key of the format, and each shorthand beside its long form.
name: every key
description: Nothing real.
format: 1
input:
  id: str
  amount: {type: decimal, gt: 0, le: "99.90", description: In euros.}
  count: {type: int, ge: 1, lt: 10, default: 1}
  size: {type: str, enum: [s, m], pattern: "^.$", default: null}
  lines: {type: list, min_length: 1, max_length: 9, items: {type: dict, fields: {sku: str}}}
events:
  note: {text: str}
  stop:
vars: {tries: 0, $literal: ==x}
initial: work
defaults: {retry: false, timeout: 90}
deadline: {delay: =input.count * 86400, to: 404}
watchdog: {paused: 2d, error: 0, retrying: PT30M, unclaimed: 90, repeat: never, abandon_after: 4w}
keep_for: 90 days
erase: {after: 30d, keep: amount}
calendar: {timezone: Europe/Berlin, days: Mon-Sat, hours: [9:00 - 12:00, 13:00-17:00], holidays: [de_by, "2030-12-24"]}
identifiers: {id: =input.id, only: 1}
labels: {tries: =vars.tries}
tenant: =input.id
priority: 3
on:
  stop: 404
  note:
    - {from: wait, append: {notes: =event.data.text}}
    - {from: [work, idle], when: true, to: wait}
states:
  work:
    description: Works.
    run: work
    args: {id: =input.id, all: [1, {deep: =vars.tries}]}
    retry: {attempts: unlimited, within: 1h, delay: 500ms, factor: 1.5, max_delay: PT1M, jitter: 0, never_on: A, also_on: [B]}
    timeout: 30s
    delivery: at_most_once
    idempotency_key: =input.id
    lookup: find
    no_effect_on: A
    cancellable: false
    undo: {run: unwork, retry: true, timeout: 1m, even_if_failed: true, external: true}
    catch: {A: idle, any: [{when: error.type == 'C', to: idle}, 404]}
    next: [{when: =steps.work, to: wait, set: {tries: =vars.tries + 1}}, done]
  wait:
    settle: true
    alert_after: 1h
    run: work
    external: true
    lookup: {run: find, external: false}
    undo: unwork
    task: {title: =input.id, roles: [a, =input.id], exclude: =input.id, approvals: {go: 2}, due: 2d}
    on: {go: [{when: not event.data, refuse: Say why.}, done]}
    after: [{delay: 3 days, to: done}, {at: "2030-01-01T00:00:00Z"}, {at: =started_at}]
  idle:
  done: {end: completed, require: [vars.tries >= 0], output: =vars}
  404: {end: cancelled, require: true}
