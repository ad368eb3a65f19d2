"""Prepares inputs for an exported ONNX model, runs it, and compares it with `predict`.

Inputs are prepared as docs/exporting.md tells a caller to, with the code of docs/data.md.
"""

import io
import re

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
from exported import (
    ROOT,
    assert_close,
    holdfast,
)
from PIL import Image


def python_in(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S))


HASHES = {}
exec(python_in("data.md"), HASHES)
value_id, interval_id, cross_id = (HASHES[f"{kind}_id"] for kind in ["value", "interval", "cross"])


def export(folder, *flags):
    said = holdfast(folder, "export", "out", "--format", "onnx", *flags)
    path = folder / "out/onnx/model.onnx"
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    for port in session.get_inputs() + session.get_outputs():
        assert port.shape[0] == "batch"
        assert f"\n  {port.name}: " in said
    return session


def run(session, inputs):
    assert inputs.keys() == {port.name for port in session.get_inputs()}
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def assert_same_boxes(results, name, example, expected):
    """Boxes whose scores differ only by rounding may swap places, also across the last place."""
    boxes, scores, classes, count = (
        results[f"{name}.{part}"][example] for part in ["boxes", "scores", "classes", "count"]
    )
    assert count == len(expected) > 0
    assert_close(scores[:count], [box["score"] for box in expected], name)
    assert not boxes[count:].any() and not scores[count:].any() and not any(classes[count:])
    for box in expected:
        corners = [box[edge] for edge in ["ymin", "xmin", "ymax", "xmax"]]
        errors = np.maximum(np.abs(boxes - corners).max(axis=1), np.abs(scores - box["score"]))
        is_found = np.any((errors <= 1e-4) & (classes == box["class"]))
        assert is_found or (count == len(scores) and box["score"] - scores[-1] < 1e-6), box


def assert_agree(session, inputs, lines, passed_through=()):
    """For the whole batch, and for its last example alone."""
    last = {name: values[-1:] for name, values in inputs.items()}
    for results, expected in [(run(session, inputs), lines), (run(session, last), lines[-1:])]:
        answers = expected[0].keys() - set(passed_through)
        assert {re.sub(r"\.(boxes|scores|classes|count)$", "", name) for name in results} == answers
        for name in answers:
            column = [line[name] for line in expected]
            if name not in results:
                for example, boxes in enumerate(column):
                    assert_same_boxes(results, name, example, boxes)
            elif results[name].dtype != np.float32:
                assert results[name].tolist() == column
            elif isinstance(column[0], dict):
                assert_close(results[name], [list(shares.values()) for shares in column], name)
            else:
                assert_close(results[name], column, name)


def padded(examples, dtype=np.uint64, filling=0):
    """From a list of values for each field of each example."""
    most = max(len(field) for example in examples for field in example)
    return np.array(
        [[field + [filling] * (most - len(field)) for field in example] for example in examples],
        dtype,
    )


def write_table(path, rows, header=True):
    lines = [rows[0].keys()] * header + [row.values() for row in rows]
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))


def numbers_in(rows, *keys):
    return np.array([[row[key] if row[key] != "" else "nan" for key in keys] for row in rows], "f")


def seconds_of(dates):
    return np.array(dates, "datetime64[s]").astype(np.int64)


def png_of(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    return file.getvalue()


def write_sequences(path, sequences, contexts):
    """Each argument has an array for each key."""
    with tf.io.TFRecordWriter(str(path)) as writer:
        for example in range(len(contexts["label"])):
            record = tf.train.SequenceExample()
            for key, values in contexts.items():
                record.context.feature[key].float_list.value.extend(np.ravel(values[example]))
            for key, values in sequences.items():
                for step in values[example]:
                    feature = record.feature_lists.feature_list[key].feature.add()
                    feature.float_list.value.extend(np.ravel(step))
            writer.write(record.SerializeToString())


def unpadded(steps, lengths):
    return [sequence[:length] for sequence, length in zip(steps, lengths, strict=True)]


def write_pictures(folder, random, sizes):
    pictures = [random.integers(256, size=(*size, 3), dtype=np.uint8) for size in sizes]
    paths = [folder / f"pictures/{'abc'[i * 3 // len(sizes)]}/{i}.png" for i in range(len(sizes))]
    for path, pixels in zip(paths, pictures, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png_of(pixels))
    return [pixels.astype(np.float32) for pixels in pictures]


def write_scenes(folder, random, size):
    pictures = random.integers(256, size=(4, *size, 3), dtype=np.uint8)
    with tf.io.TFRecordWriter(str(folder / "records")) as writer:
        for number, pixels in enumerate(pictures):
            example = tf.train.Example()
            keys = example.features.feature
            keys["image/encoded"].bytes_list.value.append(png_of(pixels))
            keys["image/filename"].bytes_list.value.append(b"scene")
            for edge, share in {"ymin": 0.2, "xmin": 0.3, "ymax": 0.7, "xmax": 0.6}.items():
                keys[f"image/object/bbox/{edge}"].float_list.value.append(share)
            keys["image/object/class/label"].int64_list.value.append(number % 3 + 1)
            writer.write(example.SerializeToString())
    return {"image": pictures.astype(np.float32)}
