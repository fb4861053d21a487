from definitions._ledger import Fault


def still_booked(ledger):
    cancelled = {effect.subject for effect in ledger.effects("cancellation")}
    return {effect.subject for effect in ledger.effects("booking") if f"booking-{effect.id}" not in cancelled}


def test_the_first_hotel_to_confirm_wins_and_the_losers_are_undone(engine, ledger):
    trip = engine.start("trip", {"trip_id": "T1"}).id
    engine.run_until_idle()
    assert still_booked(ledger) == {"airline", "harbour", "station", "airport"}

    engine.send(trip, "confirmed", {"hotel": "station"})
    engine.run_until_idle()
    assert (engine.get(trip).output["hotel"], still_booked(ledger)) == ("station", {"airline", "station"})


def test_with_no_room_anywhere_the_flight_is_given_back(engine, ledger):
    ledger.fail("booking", "harbour", Fault.REFUSED)
    trip = engine.start("trip", {"trip_id": "T1", "hotels": ["harbour"]}).id
    engine.run_until_idle()

    assert (engine.get(trip).status, engine.get(trip).state) == ("cancelled", "abandoned")
    assert still_booked(ledger) == set()
