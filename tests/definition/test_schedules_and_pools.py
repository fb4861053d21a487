import pytest

from fsm_engine.definition.loading.loader import examine_path
from fsm_engine.definition.schema import digest

HEAD = "name: {}\ninitial: a\nstates:\n  a: {{run: work, next: b{}}}\n  b: {{end: completed}}\n"


def examined(tmp_path, text, options="", name="p"):
    (tmp_path / f"{name}.yaml").write_text(HEAD.format(name, options) + text)
    return examine_path(tmp_path, with_steps=False)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("schedule:\n  cron: 61 * * * *", 7, "bad minute"),
        ("schedule:\n  cron: 0 0 * *", 7, "write a minute, an hour"),
        ("schedule:\n  cron: 0 0 0 * * *", 7, "is not a cron line"),
        ("schedule:\n  cron: 0 0 30 2 *", 7, "day-of-month"),
        ("schedule: every day", 6, "is not a cron line"),
        ("schedule:\n  - '@daily'\n  - cron: '@daily'\n    timezone: Europe/Berln", 9, "mean 'Europe/Berlin'"),
        ("schedule:\n  cron: '@daily'\n  timezone: ../../etc/passwd", 8, "unknown time zone"),
        ("schedule:\n  cron: '@daily'\n  missed: lastest", 8, "mean 'latest'"),
        ("schedule:\n  cron: '@daily'\n  overlpa: skip", 8, "mean 'overlap'"),
        ("schedule:\n  timezone: UTC", 6, "`cron` is required"),
        ("schedule:\n  cron: '@daily'\n  input:\n    a: =input.b", 9, "reads only `now`"),
        ("input: {day: date}\nschedule:\n  cron: '@daily'", 7, "input.day: this field is required"),
        ("input: {n: int}\nschedule:\n  cron: '@daily'\n  input: {n: x}", 9, "input.n"),
        ("pools:\n  api:\n    rate: fast", 8, "'fast' is not a rate"),
        ("pools:\n  api:\n    rate: 0/s", 8, "is not a rate"),
        ("pools:\n  api:\n    rate: nan", 8, "is not a rate"),
        ("pools:\n  api:\n    concurrency: 0", 8, "greater than or equal to 1"),
        ("pools:\n  api: {}", 7, "needs `concurrency`, `rate` or both"),
        ("pools:\n  apis: {concurrency: 1}", 4, "unknown pool 'api'"),
    ],
)
def test_one_mistake_is_one_error_with_its_line(tmp_path, text, line, words):
    [problem] = examined(tmp_path, text, ", pool: api" if "pools" in text else "").problems
    assert (problem.severity, problem.line) == ("error", line)
    assert words in problem.message


def test_other_spellings_are_the_same_revision(tmp_path):
    spellings = [
        "schedule: {cron: '0 0 * * mon', timezone: america/sao paulo}\npools: {api: {rate: 40 per second}}",
        "schedule: [{cron: ' 0  0 * * MON', timezone: America/Sao_Paulo}]\npools: {api: {rate: 40/s}}",
    ]
    first, second = (examined(tmp_path, text, ", pool: api").processes[0].definition for text in spellings)
    assert (digest(first), first.pools["api"].rate) == (digest(second), "40/s")


def test_a_pool_that_no_step_joins_is_a_warning(tmp_path):
    [problem] = examined(tmp_path, "pools: {api: {concurrency: 1}}").problems
    assert (problem.severity, "no step joins" in problem.message) == ("warning", True)


def test_two_files_cannot_give_one_pool_different_limits(tmp_path):
    examined(tmp_path, "pools: {api: {concurrency: 1}}", ", pool: api")
    [problem] = examined(tmp_path, "pools: {api: {concurrency: 2}}", ", pool: api", "q").problems
    assert "p.yaml gives this pool other limits" in problem.message
