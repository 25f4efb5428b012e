from SimpleBADLib.core import progress
from SimpleBADLib.core.progress import Epoch, Failure, Notice, Progress, Stage, Started, from_json_line, to_json_line


def test_events_survive_as_ascii_lines_and_other_output_is_passed_over():
    for event in (
        Started(1),
        Progress("a", 1, 2, 0.5),
        Notice("a", "note", "Müller\n頭", "b"),
        Epoch(0, None, 1.0),
        Failure("x", "y"),
    ):
        line = to_json_line(event)
        assert line.isascii() and "\n" not in line
        assert from_json_line(line) == from_json_line(f"unfinished {line}") == event
    assert [from_json_line(line) for line in ("", "warning", "12", '{"event": "new"}')] == [None] * 4


def test_the_time_left_of_a_resumed_stage_counts_only_new_steps(monkeypatch):
    events = []
    monkeypatch.setattr(progress.time, "monotonic", iter([100, 103]).__next__)
    Stage(events.append, "work", 10, done=5).advance()
    assert events[-1] == Progress("work", 6, 10, 12.0)
