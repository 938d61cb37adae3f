import json
import math

import pytest

from sarto.jobs.stages.script.running.metrics import mend_last_line, metric_files, read_metrics


def read(folder, name, restarts=()):
    points = read_metrics(metric_files(name, [folder])).without_repeats(restarts)
    return [(p.step, {k: v for k, v in p.figures.items() if k != "step"}) for p in points]


@pytest.mark.parametrize(
    "content",
    [
        b'{"step": 1, "f1": 0.5}\n{"step": 2, "f1": 0.75}\n',
        b'\xef\xbb\xbf{"step": 1, "f1": "0.5", "at": "a"}\r\n\r\n{"step": 2, "f1": 7.5e-1, "best": true}',
        b'[\n {"step": 1, "f1": 0.5},\n {"step": 2, "f1": 0.75}\n]',
    ],
)
def test_json_lines_and_lists_as_programs_write_them(tmp_path, content):
    (tmp_path / "log.json").write_bytes(content)
    assert read(tmp_path, "log.json") == [(1, {"f1": 0.5}), (2, {"f1": 0.75})]


def test_one_object_is_a_summary_and_a_line_that_is_no_json_is_named(tmp_path):
    (file := tmp_path / "all.json").write_text(json.dumps({"dev": {"f1": 0.5}, "loss": math.nan}, indent=1))
    assert read_metrics([file]).is_summary
    [(_, figures)] = read(tmp_path, "all.json")
    assert (figures["dev.f1"], math.isnan(figures["loss"])) == (0.5, True)
    file.write_text('{"f1": 0.5}\n{"f1": nan}\n')
    assert read_metrics([file]).fault.startswith("all.json line 2 is not a JSON object")
    file.write_text('{"f1": 0.5}\n{"f1": 1}\n', "utf-16")
    assert "is not a JSON object" in read_metrics([file]).fault


def test_text_in_place_of_a_number_is_nan_and_other_text_is_no_metric(tmp_path):
    (tmp_path / "log").write_text('{"step": 1, "f1": 0}\n{"step": "end", "f1": "-", "auc": "n/a", "at": "x"}')
    assert str(read(tmp_path, "log")) == "[(1.0, {'f1': 0.0}), (None, {'f1': nan, 'auc': nan})]"


def test_steps_that_a_restart_repeats_count_once_and_a_torn_line_is_dropped(tmp_path):
    (file := tmp_path / "log.jsonl").write_text(
        '{"step": 1, "a": 1}\n{"step": 2, "a": 2, "b": 2}\n{"step": 3, "a'
    )
    mend_last_line(file)
    file.write_text(file.read_text() + '{"step": 2, "a": 4}\n{"step": 2, "a": 5}\n')
    assert read(tmp_path, "log.jsonl", [2]) == [(1, {"a": 1}), (2, {"b": 2}), (2, {"a": 4}), (2, {"a": 5})]


def test_trainers_state_is_that_of_its_latest_whole_checkpoint(tmp_path):
    for step, text in {9: '{"log_history": [{"step": 9, "loss": 2}]}', 10: '{"log_history": [{"st'}.items():
        (tmp_path / f"checkpoint-{step}").mkdir()
        (tmp_path / f"checkpoint-{step}/trainer_state.json").write_text(text)
    assert read(tmp_path, "trainer_state.json") == [(9, {"loss": 2})]


@pytest.mark.slow
def test_tensorboard_events_of_two_starts_with_a_torn_end(tmp_path):
    from tensorboardX import SummaryWriter
    from tensorboardX.proto.summary_pb2 import Summary
    from tensorboardX.proto.tensor_pb2 import TensorProto

    for version, values in {9: {1: 0.25, 2: 0.5}, 10: {2: 0.75, 3: 1, 4: 2}}.items():
        with SummaryWriter(str(tmp_path / f"logs/version_{version}")) as writer:
            writer.add_text("note", "no scalar")
            tensor = TensorProto(dtype="DT_DOUBLE", double_val=[version])
            writer.file_writer.add_summary(Summary(value=[Summary.Value(tag="new", tensor=tensor)]), 0)
            for step, value in values.items():
                writer.add_scalar("eval/f1", value, step)
    [last] = tmp_path.glob("logs/version_10/*")
    last.write_bytes(last.read_bytes()[:-3])
    f1 = [(1, {"eval/f1": 0.25}), (0, {"new": 10}), (2, {"eval/f1": 0.75}), (3, {"eval/f1": 1})]
    assert read(tmp_path, "logs") == f1
