def test_two_of_three_decide_either_way(engine, ledger):
    for version, last_vote in ("1.0", "approve"), ("2.0", "reject"):
        engine.start("release", {"version": version}, id=version)
        engine.fire(version, "reject", actor="frontend")
        assert engine.fire(version, "approve", actor="operations").state == "vote"
        engine.fire(version, last_vote, actor="backend")
    engine.run_until_idle()

    assert engine.get("1.0").output == {"approved_by": ["backend", "operations"]}
    assert engine.get("2.0").status == "cancelled"
    assert [effect.subject for effect in ledger.effects("deployment")] == ["1.0"]
