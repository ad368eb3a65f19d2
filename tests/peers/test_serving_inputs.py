"""`holdfast serve` reads each kind of feature as the training files meant it."""

import datetime
import io
import shutil

import numpy as np
from PIL import Image
from served import CSV, as_csv, b64, picture, serving, train, without


def test_csv_without_a_header_goes_by_the_jobs_columns(tmp_path):
    rows = [{"y": i % 5, "b": i / 7, "unread": "x", "a": f"c{i % 3};d"} for i in range(20)]
    (tmp_path / "rows.csv").write_text(as_csv(rows, header=False))
    train(
        tmp_path,
        """
        data = { train = "rows.csv", columns = ["y", "b", "unread", "a"] }
        [features]
        a = { type = "id" }
        b = { type = "number" }
        y = { type = "number", normalize = "standard" }
        [model]
        layers = [
          { type = "linear", name = "wide", input = "a" },
          { type = "concat", input = ["wide", "b"] },
          { type = "dense", units = 1 },
        ]
        loss = { type = "mean_squared_error", target = "y" }
        """,
    )
    with serving(tmp_path) as server:
        expected = server.predict("rows.csv")
        unlabelled = [without(row, "y") for row in rows]
        assert server.ask(as_csv(rows, header=False), CSV) == expected
        assert server.ask(as_csv(unlabelled, header=False), CSV) == expected
        assert server.ask(as_csv([without(row, "unread") for row in rows]), CSV) == expected
        assert server.ask(as_csv(unlabelled[:1], header=False), CSV) == server.ask(rows[:1])
        answer = server.post(as_csv(unlabelled, header=False), CSV, Accept=CSV)
        assert len(answer.text.splitlines()) == len(rows)
        server.refuses(400, "bee", "bee,unknown,ay\n1,x,c0\n", CSV)
        first, last = server.ask("1,x,c0\n2,x,c1\n", CSV)
        nothing = dict.fromkeys(first)
        assert server.ask(",,\n1,x,c0\n,,\n2,x,c1\n", CSV) == [nothing, first, nothing, last]
        assert server.ask("0,1,2\n1,x,c0\n2,x,c1\n", CSV) == [first, last]
        server.refuses(400, "needs 4, or 3 with no label: y, b, unread, a", "1,2", CSV)


def test_a_row_means_what_the_training_file_meant(tmp_path):
    (tmp_path / "rows.csv").write_text("price;n;y\n" + "950;1;0\n12.000;2;1\n" * 8)
    train(
        tmp_path,
        """
        data.train = "rows.csv"
        [features]
        x = { type = "number", from = ["price", "n"], normalize = "standard", on_missing = 0 }
        y = { type = "number" }
        [model]
        layers = [{ type = "dense", input = "x", units = 1 }]
        loss = { type = "mean_squared_error", target = "y" }
        """,
    )
    with serving(tmp_path) as server:
        for text, row in (
            ("price;n\n12.000;2\n", {"price": 12000, "n": 2}),
            ("price\tn\n12.000\t2\n", {"price": 12000, "n": 2}),
            ("price,n\n12.125,0.5\n", {"price": 12.125, "n": 0.5}),
            ("price,n\n,\n", {"price": None, "n": "N/A"}),
        ):
            (tmp_path / "new.csv").write_text(text)
            assert server.ask(text, CSV) == server.predict("new.csv") == server.ask([row])
        server.refuses(400, "a fraction or thousands", "price,n\n12.000,2\n", CSV)


def test_tensors_are_nested_flat_or_a_row(tmp_path):
    grids = np.random.default_rng(1).normal(size=(16, 2, 3)).astype(np.float32)
    np.savez(tmp_path / "data.npz", grid=grids, y=np.arange(16) % 2)
    train(
        tmp_path,
        """
        data.train = "data.npz"
        features.grid = { type = "number", shape = [2, 3], divide_by = 3 }
        features.y = { type = "class", count = 2 }
        model.layers = [{ type = "flatten" }, { type = "dense", units = 1 }]
        model.loss = { type = "sigmoid_cross_entropy", target = "y" }
        """,
    )
    with serving(tmp_path) as server:
        expected = server.predict("data.npz")
        flat = grids.reshape(16, 6).tolist()
        assert server.ask([{"grid": grid} for grid in grids.tolist()]) == expected
        assert server.ask(flat) == expected
        assert server.ask("\n".join(",".join(map(str, row)) for row in flat), CSV) == expected
        server.refuses(400, '"grid" has the shape [3, 2]', [grids[0].T.tolist()])
        server.refuses(400, '"grid" holds lists of unequal', [[[1, 2], [3, 4, 5, 6]]])
        server.refuses(400, "features.grid.shape is [2, 3]", "1,2,3", CSV)


def test_sparse_features(tmp_path):
    pairs = [{str(i % 4): 0.5, str(10 + i % 3): i} for i in range(16)]
    lines = "".join(
        f"{i % 2} " + " ".join(f"{index}:{value}" for index, value in row.items()) + "\n"
        for i, row in enumerate(pairs)
    )
    (tmp_path / "data.svm").write_text(lines)
    train(
        tmp_path,
        """
        data.train = "data.svm"
        features = { features = { type = "id" }, label = { type = "class", count = 2 } }
        model.layers = [{ type = "linear", input = "features" }]
        model.loss = { type = "sigmoid_cross_entropy", target = "label" }
        """,
    )
    with serving(tmp_path) as server:
        expected = server.predict("data.svm")
        assert server.ask(lines, "text/libsvm") == expected
        assert server.ask([{"features": row} for row in pairs]) == expected


def test_forecasts(tmp_path):
    days = [str(datetime.date(2024, 1, 1) + datetime.timedelta(day)) for day in range(12)]
    rows = [
        {"store": store, "date": day, "sales": (7 * i + ord(store)) % 11, "price": i / 4}
        for i, day in enumerate(days)
        for store in "ab"
    ]
    (tmp_path / "sales.csv").write_text(as_csv(rows))
    train(
        tmp_path,
        """
        data.train = "sales.csv"
        data.window = { length = 4, horizon = 2, order_by = "date", group_by = "store" }
        [features]
        history = { type = "number", from = ["sales", "price"], normalize = "standard" }
        sales = { type = "number", normalize = "standard" }
        [model]
        layers = [{ type = "gru", input = "history", units = 3 }, { type = "dense", units = 2 }]
        loss = { type = "mean_squared_error", target = "sales" }
        """,
    )

    def series(store):
        own = [row for row in rows if row["store"] == store]
        history = [[row["sales"], row["price"]] for row in own]
        return {"store": store, "date": days, "history": history}

    with serving(tmp_path) as server:
        expected = server.predict("sales.csv")
        assert server.ask(as_csv(rows), CSV) == expected
        assert server.ask(rows[::-1]) == expected
        assert server.ask([series("b"), series("a")]) == expected[::-1]
        server.refuses(400, 'store = "a" has 3 rows, and data.window needs 4', rows[:6])
        server.refuses(400, '[23]: "price" has no value', [*rows[:-1], rows[-1] | {"price": None}])
        server.refuses(400, "is lacking, at steps of 1 day", [*rows[:-3], *rows[-2:]])
        server.refuses(400, "twice, here and at instances[0]", [*rows, rows[0]])
        server.refuses(400, '"date" has 11', [series("a") | {"date": days[1:]}])


def write_records(path, messages):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path)) as writer:
        for message in messages:
            writer.write(message.SerializeToString())


def test_sequences_of_uneven_length(tmp_path):
    from tensorflow.core.example.example_pb2 import SequenceExample

    instances = [{"steps": [[i, step / 4] for step in range(1 + i % 5)]} for i in range(16)]
    records = [SequenceExample() for _ in instances]
    for record, instance in zip(records, instances, strict=True):
        record.context.feature["y"].float_list.value.append(1)
        for step in instance["steps"]:
            record.feature_lists.feature_list["steps"].feature.add().float_list.value.extend(step)
    write_records(tmp_path / "data.tfrecord", records)
    train(
        tmp_path,
        """
        data.train = "data.tfrecord"
        features = { steps = { type = "number", shape = [-1, 2] }, y = { type = "number" } }
        model.layers = [{ type = "gru", input = "steps", units = 3 }, { type = "dense", units = 1 }]
        model.loss = { type = "mean_squared_error", target = "y" }
        """,
    )
    with serving(tmp_path, "--max-request-mb", "1") as server:
        assert server.ask(instances) == server.predict("data.tfrecord")
        assert server.ask("1,0,1,0.25", CSV) == server.ask(instances[1:2])
        server.refuses(400, '"steps" has the shape [2, 3]', [[[1, 2, 3], [4, 5, 6]]])
        server.refuses(413, "features.steps", [[[0, 0]] * 5000])


def test_a_detector(tmp_path):
    from tensorflow.core.example.example_pb2 import Example

    files = [picture(seed, (16, 16), "JPEG") for seed in range(8)]
    records = [Example() for _ in files]
    for record, file in zip(records, files, strict=True):
        features = record.features.feature
        features["image/encoded"].bytes_list.value.append(file)
        features["image/object/class/label"].int64_list.value.append(1)
        for side, place in {"xmin": 0.1, "ymin": 0.2, "xmax": 0.6, "ymax": 0.7}.items():
            features[f"image/object/bbox/{side}"].float_list.value.append(place)
    write_records(tmp_path / "data.tfrecord", records)
    train(
        tmp_path,
        """
        data.train = "data.tfrecord"
        [features]
        image = { type = "image", from = "image/encoded", height = 16, width = 16, divide_by = 255 }
        boxes = { type = "boxes", count = 1 }
        [model]
        layers = [
          { type = "conv2d", input = "image", filters = 4, kernel_size = 4, strides = 4 },
          { type = "ssd", name = "objects", sizes = [0.5] },
        ]
        loss = { type = "ssd", target = "boxes" }
        """,
    )
    with serving(tmp_path) as server:
        expected = server.predict("data.tfrecord")
        assert expected[0]["objects"]
        assert server.ask([{"image": b64(file)} for file in files]) == expected
        assert server.ask([{"image/encoded": b64(file)} for file in files]) == expected
        server.refuses(400, "features.image: the image is 12 high", picture(1), "image/png")


def test_the_autoencoder_serves_its_encoding_from_sagemakers_folders(tmp_path):
    files = [picture(seed, kind=kind) for seed in range(4) for kind in ("JPEG", "PNG")]
    (tmp_path / "cells").mkdir()
    for number, file in enumerate(files):
        (tmp_path / "cells" / f"{number}.img").write_bytes(file)
    train(
        tmp_path,
        """
        data.train = "cells"
        [features]
        image = { type = "image", height = 7, width = 5, resize = "stretch", divide_by = 255 }
        [model]
        layers = [
          { type = "flatten", name = "pixels", input = "image" },
          { type = "dense", name = "encoding", units = 6 },
          { type = "dense", units = 105, activation = "sigmoid" },
        ]
        loss = { type = "mean_squared_error", target = "pixels" }
        outputs = ["encoding"]
        """,
    )
    shutil.copytree(tmp_path / "out" / "export", tmp_path / "ml" / "model")
    variables = {"HOLDFAST_SAGEMAKER_ROOT": str(tmp_path / "ml"), "SAGEMAKER_BIND_TO_PORT": "0"}
    with serving(tmp_path, arguments=(), variables=variables) as server:
        expected, first = server.predict("cells"), server.predict("cells/0.img")
        shutil.rmtree(tmp_path / "out")
        assert server.call("GET", "/ping").status_code == 200
        assert server.ask([{"image": b64(file)} for file in files]) == expected
        assert server.ask([b64(file) for file in files]) == expected
        for kind in ("image/jpeg", "application/x-image"):
            assert server.ask(files[0], kind) == first
        assert len(first[0]["encoding"]) == 6
        pixels = np.asarray(Image.open(io.BytesIO(files[1])))
        assert server.ask([pixels.tolist()]) == server.ask(files[1], "image/png")

        server.refuses(400, "features.image: the JPEG image is cut", files[0][:-50], "image/jpeg")
        server.refuses(400, '"image" is not base64', [{"image": {"b64": "no*"}}])
        server.refuses(400, "pixels are whole numbers", [(pixels / 255).tolist()])

    blank = io.BytesIO()
    Image.new("1", (1500, 1500)).save(blank, "PNG")
    with serving(tmp_path, "--max-request-mb", "1", arguments=(), variables=variables) as server:
        server.refuses(413, 'instances[1]: with "image"', [b64(blank.getvalue())] * 2)
