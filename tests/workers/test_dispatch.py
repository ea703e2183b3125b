"""What the dispatcher lets run next."""

from mirrorbot.workers.dispatch import Dispatcher, Priority


def ask(dispatcher, name, priority=Priority.POLL, host=None, now=0):
    """Request a run in the lane of that name. The name stands in for the work too."""
    dispatcher.request(name, host, name, priority, now)


def start_all(dispatcher):
    """Take all lanes that may start, and return them by their names."""
    return {lane.work: lane for lane in iter(dispatcher.take, None)}


def test_requests_during_a_run_lead_to_one_more_run():
    dispatcher = Dispatcher(workers=4, per_host=4)
    ask(dispatcher, "a")
    lane = dispatcher.take()
    for priority in (Priority.POLL, Priority.URGENT, Priority.URGENT):
        ask(dispatcher, "a", priority)
    assert dispatcher.take() is None
    dispatcher.finish(lane, failed=False, interval=60, now=0)
    assert dispatcher.take() is lane
    dispatcher.finish(lane, failed=False, interval=60, now=0)
    assert dispatcher.take() is None


def test_webhooks_go_first_and_have_a_worker_kept_free():
    dispatcher = Dispatcher(workers=3, per_host=9)
    for name in "abcde":
        ask(dispatcher, name)
    assert list(start_all(dispatcher)) == ["a", "b"]
    ask(dispatcher, "e", Priority.URGENT)
    assert list(start_all(dispatcher)) == ["e"]


def test_connections_to_one_host_are_limited():
    dispatcher = Dispatcher(workers=9, per_host=3)
    for name in ("a1", "a2", "a3", "b1"):
        ask(dispatcher, name, host=name[0])  # the letter is the host
    assert set(start_all(dispatcher)) == {"a1", "a2", "b1"}  # one connection is kept for webhooks
    for name in ("a4", "a5"):
        ask(dispatcher, name, Priority.URGENT, host="a")
    assert set(start_all(dispatcher)) == {"a4"}


def fail_for_hours(dispatcher):
    """Ask for a poll every 300 seconds, and fail each. Return the numbers of those that ran."""
    runs = []
    for number, now in enumerate(range(0, 20_000, 300)):
        ask(dispatcher, "a", now=now)
        lane = dispatcher.take()
        if lane:
            runs.append(number)
            dispatcher.finish(lane, failed=True, interval=300, now=now + 1)
    return runs


def test_failures_back_off_up_to_an_hour():
    polls_that_ran = fail_for_hours(Dispatcher(workers=4, per_host=4))
    assert polls_that_ran == [0, 1, 3, 7, 15, 28, 41, 54]  # twelve polls make an hour


def test_webhook_does_not_wait_for_a_back_off():
    dispatcher = Dispatcher(workers=4, per_host=4)
    fail_for_hours(dispatcher)
    ask(dispatcher, "a", now=19_800)
    assert dispatcher.take() is None
    ask(dispatcher, "a", Priority.URGENT, now=19_800)
    assert dispatcher.take()


def test_forgiving_ends_a_back_off():
    dispatcher = Dispatcher(workers=4, per_host=4)
    fail_for_hours(dispatcher)
    assert dispatcher.forgive() == ["a"]
    ask(dispatcher, "a", now=19_800)
    assert dispatcher.take()


def test_failing_repositories_get_a_quarter_of_the_workers():
    dispatcher = Dispatcher(workers=8, per_host=99)
    for name in "abcdef":
        ask(dispatcher, name)
    for lane in start_all(dispatcher).values():
        dispatcher.finish(lane, failed=True, interval=1, now=0)
        ask(dispatcher, lane.work)
    assert len(start_all(dispatcher)) == 2
