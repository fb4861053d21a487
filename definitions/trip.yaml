name: trip
description: Book a flight and a hotel together. Three hotels are asked, and the first to confirm wins.

input:
  trip_id: str
  hotels: {type: list, items: str, default: [harbour, station, airport]}

events:
  confirmed:
    hotel: str

initial: book
states:
  book:
    parallel:
      flight: {run: book_flight, undo: cancel_booking}
      hotel:
        for_each: =input.hotels
        join: any                  # the losers' rooms are given back before the trip moves on
        do:
          initial: request
          states:
            request: {run: request_room, undo: cancel_booking, next: wait}
            wait:
              on:
                confirmed: {when: event.data.hotel == item, to: confirmed}
            confirmed: {end: completed, output: =item}
    next: booked
    catch:
      SoldOut: abandoned           # no flight, or no room in any hotel
    after: {delay: 1d, to: abandoned}

  booked:
    end: completed
    output:
      flight: =steps.book.flight
      hotel: =[name for name in steps.book.hotel if name is not None][0]

  abandoned: {end: cancelled}      # also undoes the branches that had completed
