"""The detector's training against TensorFlow, its suppression too, and mAP against pycocotools."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from safetensors.numpy import load_file, save_file

HEIGHT, WIDTH, CLASSES = 32, 48, 3
SIZES = [[0.25, 0.35], [0.6]]
RATIOS = [1, 2]
ROW = 5 + CLASSES

JOB = f"""
[data]
train = "records"
eval = "records"
[features]
image = {{ type = "image", from = "image/encoded", height = 32, width = 48, divide_by = 255 }}
boxes = {{ type = "boxes", count = {CLASSES} }}
[model]
loss = {{ type = "ssd", target = "boxes", box_weight = 1.5 }}
metrics = ["map50", "map"]
[[model.layers]]
type = "conv2d"
name = "fine"
filters = 12
kernel_size = 4
strides = 4
activation = "tanh"
[[model.layers]]
type = "average_pool2d"
name = "coarse"
[[model.layers]]
type = "ssd"
name = "head"
input = ["fine", "coarse"]
sizes = {SIZES}
aspect_ratios = {RATIOS}
max_boxes = 20
"""


def holdfast(folder, *arguments):
    build = Path(os.environ.get("HOLDFAST_BUILD", Path(__file__).parents[2] / "build"))
    command = [build / "holdfast", *arguments]
    return subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, check=True, timeout=120, text=True
    ).stdout


def train(folder, settings):
    (folder / "job.toml").write_text(JOB + settings)
    holdfast(folder, "train", "job.toml", "--model-dir", "out")


def predictions(folder):
    lines = holdfast(folder, "predict", "out", "--data", "records").splitlines()
    return [json.loads(line)["head"] for line in lines]


def write_scenes(folder, count, crowds):
    """Noisy pictures with up to three rectangles, each lit in the channel of its class."""
    random = np.random.default_rng(count)
    scenes = []
    with tf.io.TFRecordWriter(str(folder / "records")) as writer:
        for number in range(count):
            image = random.integers(0, 120, (HEIGHT, WIDTH, 3), dtype=np.uint8)
            corners = random.uniform(0, 0.55, (number % 4, 2))
            boxes = np.hstack([corners, corners + random.uniform(0.15, 0.45, corners.shape)])
            labels = random.integers(CLASSES, size=len(boxes))
            is_crowd = (random.uniform(size=len(boxes)) < crowds).astype(int)
            for box, label in zip(boxes, labels, strict=True):
                top, left, bottom, right = (box * [HEIGHT, WIDTH, HEIGHT, WIDTH]).astype(int)
                image[top:bottom, left:right, label] = 255
            example = tf.train.Example()
            keys = example.features.feature
            keys["image/encoded"].bytes_list.value.append(tf.io.encode_png(image).numpy())
            for name, edges in zip(["ymin", "xmin", "ymax", "xmax"], boxes.T, strict=True):
                keys[f"image/object/bbox/{name}"].float_list.value.extend(edges)
            keys["image/object/class/label"].int64_list.value.extend(labels + 1)
            keys["image/object/is_crowd"].int64_list.value.extend(is_crowd)
            writer.write(example.SerializeToString())
            scenes.append((image, boxes, labels, is_crowd))
    return scenes


def make_anchors():
    """Each is its centre and its extents, down and across."""
    anchors = []
    for stride, sizes in zip([4, 8], SIZES, strict=True):
        places = itertools.product(range(HEIGHT // stride), range(WIDTH // stride), sizes, RATIOS)
        for y, x, size, ratio in places:
            side = size * HEIGHT
            anchors.append(
                [(y + 0.5) * stride, (x + 0.5) * stride, side / ratio**0.5, side * ratio**0.5]
            )
    return np.array(anchors) / [HEIGHT, WIDTH, HEIGHT, WIDTH]


ANCHORS = make_anchors()


def forward(weights, images):
    def convolve(x, name, stride):
        return tf.nn.conv2d(x, weights[f"{name}.kernel"], stride, "SAME") + weights[f"{name}.bias"]

    fine = tf.tanh(convolve(np.float32(images) / 255, "fine", 4))
    maps = [fine, tf.nn.avg_pool2d(fine, 2, 2, "VALID")]
    heads = [convolve(each, f"head.{number}", 1) for number, each in enumerate(maps)]
    return tf.concat([tf.reshape(head, [len(images), -1, ROW]) for head in heads], axis=1)


def match(boxes):
    """Each anchor's box, or -1."""
    owners = np.full(len(ANCHORS), -1)
    if len(boxes) == 0:
        return owners
    centres, extents = ANCHORS[:, None, :2], ANCHORS[:, None, 2:]
    low = np.maximum(centres - extents / 2, boxes[:, :2])
    high = np.minimum(centres + extents / 2, boxes[:, 2:])
    shared = (high - low).clip(0).prod(-1)
    overlaps = shared / (extents.prod(-1) + (boxes[:, 2:] - boxes[:, :2]).prod(-1) - shared)
    for box, column in enumerate(overlaps.T):
        # Anchors that lie wholly within a box, or around it, tie but for rounding: the first wins.
        free = np.where(owners < 0, column, 0)
        owners[np.argmax(free > free.max() - 1e-6)] = box
    return np.where((owners < 0) & (overlaps.max(1) >= 0.5), overlaps.argmax(1), owners)


def ssd_loss(rows, boxes, labels):
    owners = match(boxes)
    positive = owners >= 0
    own, anchors = boxes[owners[positive]], ANCHORS[positive]
    offsets = np.hstack(
        [
            10 * ((own[:, :2] + own[:, 2:]) / 2 - anchors[:, :2]) / anchors[:, 2:],
            5 * np.log((own[:, 2:] - own[:, :2]) / anchors[:, 2:]),
        ]
    )
    classes = np.zeros(len(ANCHORS), int)
    classes[positive] = labels[owners[positive]] + 1
    entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(classes, rows[:, 4:])
    count = max(positive.sum(), 1)
    worst = tf.math.top_k(entropy[~positive], 3 * count).values
    huber = 4 * tf.keras.losses.huber(offsets, rows[positive][:, :4])
    parts = [entropy[positive], worst, 1.5 * huber]
    return sum(tf.reduce_sum(part) for part in parts) / count


def test_training_and_suppression(tmp_path):
    scenes = write_scenes(tmp_path, 8, crowds=0)
    images = [scene[0] for scene in scenes]
    random = np.random.default_rng(0)
    initial = {}
    kernels = {"fine": (4, 4, 3, 12), "head.0": (3, 3, 12, 4 * ROW), "head.1": (3, 3, 12, 2 * ROW)}
    for name, shape in kernels.items():
        initial[f"{name}.kernel"] = np.float32(random.uniform(-0.2, 0.2, shape))
        initial[f"{name}.bias"] = np.float32(random.uniform(-0.2, 0.2, shape[-1]))
    save_file(initial, tmp_path / "initial.safetensors")
    train(
        tmp_path,
        "[init]\nfrom = 'initial.safetensors'\n[optimizer]\ntype = 'sgd'\nlearning_rate = 0.05\n"
        "[train]\nbatch_size = 8\nslices = 1\nmax_steps = 3",
    )

    weights = {name: tf.Variable(values) for name, values in initial.items()}

    def mean_loss():
        pairs = zip(forward(weights, images), scenes, strict=True)
        return sum(ssd_loss(rows, *scene[1:3]) for rows, scene in pairs) / len(scenes)

    for _ in range(3):
        with tf.GradientTape() as tape:
            loss = mean_loss()
        for name, gradient in tape.gradient(loss, weights).items():
            weights[name].assign_sub(0.05 * gradient)
    final = load_file(tmp_path / "out/export/model.safetensors")
    assert final.keys() == weights.keys()
    for name, expected in weights.items():
        assert np.abs(expected - initial[name]).max() > 1e-3
        np.testing.assert_allclose(final[name], expected, rtol=0, atol=2e-6, err_msg=name)
    result = json.loads((tmp_path / "out/result.json").read_text())
    assert result["eval"]["loss"] == pytest.approx(float(mean_loss()), rel=1e-5)

    rows = forward(weights, images).numpy()
    centres = ANCHORS[:, :2] + rows[..., :2] / 10 * ANCHORS[:, 2:]
    extents = np.exp(rows[..., 2:4] / 5) * ANCHORS[:, 2:]
    boxes = np.float32(np.dstack([centres - extents / 2, centres + extents / 2]).clip(0, 1))
    kept = tf.image.combined_non_max_suppression(
        boxes[:, :, None], tf.nn.softmax(rows[..., 4:])[..., 1:], 20, 20, 0.45, 0.01
    )
    theirs = np.dstack([kept.nmsed_classes + 1, kept.nmsed_scores, kept.nmsed_boxes])
    ours = [[list(box.values()) for box in image] for image in predictions(tmp_path)]
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)


def coco_box(image, label, top, left, bottom, right):
    width, height = float(right - left), float(bottom - top)
    box = [float(left), float(top), width, height]
    return {"image_id": image, "category_id": int(label), "bbox": box, "area": width * height}


def test_mean_average_precision(tmp_path):
    scenes = write_scenes(tmp_path, 120, crowds=0.15)
    train(tmp_path, "[optimizer]\nlearning_rate = 0.01\n[train]\nbatch_size = 16\nmax_steps = 120")

    objects = [
        coco_box(image, label + 1, *box) | {"iscrowd": is_crowd}
        for image, scene in enumerate(scenes)
        for box, label, is_crowd in zip(*scene[1:], strict=True)
    ]
    truth = COCO()
    truth.dataset = {
        "images": [{"id": image} for image in range(len(scenes))],
        "categories": [{"id": label + 1} for label in range(CLASSES)],
        "annotations": [each | {"id": number + 1} for number, each in enumerate(objects)],
    }
    truth.createIndex()
    found = [
        coco_box(image, *(box[key] for key in ["class", "ymin", "xmin", "ymax", "xmax"]))
        | {"score": box["score"]}
        for image, boxes in enumerate(predictions(tmp_path))
        for box in boxes
    ]
    peer = COCOeval(truth, truth.loadRes(found), "bbox")
    peer.evaluate()
    peer.accumulate()
    peer.summarize()

    scores = json.loads((tmp_path / "out/result.json").read_text())["eval"]
    assert 0.3 < scores["map50"] < 0.99
    assert [scores["map"], scores["map50"]] == pytest.approx(peer.stats[:2], abs=1e-5)
