name: order
input:
  order_id: str
  sku: str
  price: {type: decimal, gt: 0}

pools:
  gateway: {concurrency: 5, rate: 40/s}

initial: reserve
states:
  reserve:
    run: reserve_stock
    args: {sku: =input.sku}
    undo: release_stock
    catch: {SoldOut: refused}
    next: charge
  charge:
    run: charge_card
    args: {price: =input.price}
    pool: gateway
    undo: refund_card
    catch: {CardDeclined: refused}
    next: packing
  packing:
    on: {shipped: done}
    after: {delay: 7d, to: refused}
  done: {end: completed}
  refused: {end: cancelled}
