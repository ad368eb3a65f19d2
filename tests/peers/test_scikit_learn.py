"""Scores of random tables, and their holdouts, against scikit-learn's."""

import csv
import json

import numpy as np
import pytest
from exported import predict, train
from sklearn import dummy, linear_model, metrics, model_selection

SEEDS = range(3)


def write_table(path, columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns.keys(), *zip(*columns.values(), strict=True)])


def random_inputs(random):
    """Rows of three numbers, with ties among them, and a weight for each row."""
    rows = random.integers(300, 3000)
    x = random.normal(size=(rows, 3)).round(random.integers(1, 4))
    weights = random.choice([0.5, 1, 4], rows) if random.random() < 0.6 else np.ones(rows)
    return x, weights


def train_and_predict(folder, x, weights, y, target, units, loss, measures, *settings):
    """Trains briefly, and evaluates on the same rows. Returns result.json and the predictions."""
    write_table(folder / "table.csv", dict(zip("abc", x.T, strict=True)) | {"w": weights, "y": y})
    job = f"""
        data = {{ train = "table.csv", eval = "table.csv" }}
        features.x = {{ type = "number", from = ["a", "b", "c"] }}
        features.w = {{ type = "number" }}
        features.y = {{ {target} }}
        model.layers = [{{ type = "dense", name = "out", input = "x", units = {units} }}]
        model.loss = {{ type = "{loss}", target = "y", weight = "w" }}
        model.metrics = {json.dumps(list(measures))}
        optimizer.learning_rate = 0.03
        train.max_steps = 100
        """
    train(folder, job, *settings)
    return json.loads((folder / "out/result.json").read_text()), predict(folder, "table.csv")


def assert_scores(scores, expected):
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("loss", "units", "names", "positive"),
    [
        ("sigmoid_cross_entropy", 1, ["fraud", "legit"], "fraud"),
        ("softmax_cross_entropy", 2, ["no", "yes"], "yes"),
    ],
)
def test_two_classes(tmp_path, seed, loss, units, names, positive):
    random = np.random.default_rng([seed, units])
    x, weights = random_inputs(random)
    y = np.where(x.sum(1) + random.logistic(size=len(x)) > 1.5, *names)
    is_positive = y == positive
    measures = {
        "accuracy": lambda p, **w: metrics.accuracy_score(is_positive, p > 0.5, **w),
        "precision": lambda p, **w: metrics.precision_score(is_positive, p > 0.5, **w),
        "recall": lambda p, **w: metrics.recall_score(is_positive, p > 0.5, **w),
        "f1": lambda p, **w: metrics.f1_score(is_positive, p > 0.5, **w),
        "auc": lambda p, **w: metrics.roc_auc_score(is_positive, p, **w),
        "pr_auc": lambda p, **w: metrics.average_precision_score(is_positive, p, **w),
        "log_loss": lambda p, **w: metrics.log_loss(is_positive, p, **w),
        "mse": lambda p, **w: metrics.brier_score_loss(is_positive, p, **w),
        "calibration": lambda p, sample_weight: p @ sample_weight / (is_positive @ sample_weight),
    }
    result, lines = train_and_predict(
        tmp_path, x, weights, y, 'type = "class"', units, loss, measures
    )

    def scores_of(probabilities, chosen):
        probabilities = np.broadcast_to(probabilities, len(x))
        return {name: measures[name](probabilities, sample_weight=weights) for name in chosen}

    ours = [line["probabilities"][positive] for line in lines]
    assert_scores(result["eval"], scores_of(ours, measures))
    assert set(result["eval_positive"].values()) == {positive}
    share = np.average(is_positive, weights=weights)
    baseline = scores_of(share, ["accuracy", "auc", "pr_auc", "log_loss", "mse"])
    assert_scores(result["eval_baseline"], baseline | scores_of(1.0, ["precision", "f1"]))


@pytest.mark.parametrize("seed", SEEDS)
def test_many_classes(tmp_path, seed):
    random = np.random.default_rng(seed)
    x, weights = random_inputs(random)
    count = random.integers(4, 9)
    y = (x @ random.normal(size=(3, count)) + random.gumbel(size=(len(x), count))).argmax(1)
    keys = {"sample_weight": weights}
    macro = {"average": "macro", "zero_division": 0, **keys}
    labelled = {"labels": range(count), **keys}
    measures = {
        "accuracy": lambda p: metrics.accuracy_score(y, p.argmax(1), **keys),
        "top_k": lambda p: metrics.top_k_accuracy_score(y, p, k=3, **labelled),
        "precision": lambda p: metrics.precision_score(y, p.argmax(1), **macro),
        "recall": lambda p: metrics.recall_score(y, p.argmax(1), **macro),
        "f1": lambda p: metrics.f1_score(y, p.argmax(1), **macro),
        "log_loss": lambda p: metrics.log_loss(y, p / p.sum(1, keepdims=True), **labelled),
    }
    target, loss = f'type = "class", count = {count}', "softmax_cross_entropy"
    result, lines = train_and_predict(
        tmp_path, x, weights, y, target, count, loss, measures, "model.top_k=3"
    )
    ours = np.array([line["probabilities"] for line in lines])
    assert_scores(result["eval"], {name: score(ours) for name, score in measures.items()})
    shares = np.tile(np.bincount(y, weights, count) / weights.sum(), (len(x), 1))
    assert_scores(
        result["eval_baseline"], {name: score(shares) for name, score in measures.items()}
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("loss", "scaling"),
    [
        ("mean_squared_error", 'normalize = "standard"'),
        ("huber", 'transform = "log1p", normalize = "min_max"'),
        ("mean_absolute_error", "divide_by = 1000"),
    ],
)
def test_quantities(tmp_path, seed, loss, scaling):
    random = np.random.default_rng([seed, len(loss)])
    x, weights = random_inputs(random)
    y = (1000 * np.exp(0.3 * (x.sum(1) + random.normal(size=len(x))))).round(1)
    measures = {
        "mae": metrics.mean_absolute_error,
        "mse": metrics.mean_squared_error,
        "rmse": metrics.root_mean_squared_error,
    }
    result, lines = train_and_predict(
        tmp_path, x, weights, y, f'type = "number", {scaling}', 1, loss, measures
    )
    ours = [line["prediction"] for line in lines]
    for name, score in measures.items():
        constant = dummy.DummyRegressor(strategy="median" if name == "mae" else "mean")
        theirs = constant.fit(x, y, weights).predict(x)
        assert_scores(result["eval"], {name: score(y, ours, sample_weight=weights)})
        assert_scores(result["eval_baseline"], {name: score(y, theirs, sample_weight=weights)})


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_holdout_is_like_a_random_split(tmp_path, seed, is_sorted):
    """The table has only eight distinct inputs, so a split by values would be far off."""
    random = np.random.default_rng(seed)
    rows, fraction = random.integers(2000, 6000), random.choice([0.1, 0.2, 0.3])
    x = random.integers(2, size=(rows, 3))
    y = (x @ [2, -1.5, 1] - 0.7 + random.logistic(size=rows) > 0).astype(int)
    if is_sorted:
        x, y = x[y.argsort()], np.sort(y)
    write_table(tmp_path / "table.csv", dict(zip("abc", x.T, strict=True)) | {"y": y})
    job = f"""
        data = {{ train = "table.csv", holdout = {fraction} }}
        features.x = {{ type = "number", from = ["a", "b", "c"] }}
        features.y = {{ type = "class", count = 2 }}
        model.layers = [{{ type = "dense", units = 1 }}]
        model.loss = {{ type = "sigmoid_cross_entropy", target = "y" }}
        model.metrics = ["accuracy", "auc"]
        optimizer.learning_rate = 0.02
        train.epochs = 8
        """
    train(tmp_path, job)
    result = json.loads((tmp_path / "out/result.json").read_text())
    held_out = 1 - result["examples"] / 8 / rows
    assert abs(held_out - fraction) < 4 * np.sqrt(fraction * (1 - fraction) / rows)

    splits = model_selection.ShuffleSplit(30, test_size=fraction, random_state=seed)
    scoring = {"accuracy": "accuracy", "auc": "roc_auc", "loss": "neg_log_loss"}
    theirs = model_selection.cross_validate(
        linear_model.LogisticRegression(), x, y, cv=splits, scoring=scoring
    )
    for name in scoring:
        scores = np.abs(theirs[f"test_{name}"])
        assert abs(result["eval"][name] - scores.mean()) < 4 * scores.std(), name
