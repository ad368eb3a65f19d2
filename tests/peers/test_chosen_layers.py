"""`predict --layer` gives each type of layer the numbers that it has within the whole model."""

import pytest
from exported import STANDARD_LAYERS, predict, train_layers


@pytest.mark.parametrize("case", STANDARD_LAYERS)
def test_a_layer_alone_is_as_within_the_model(tmp_path, case):
    features, layers = STANDARD_LAYERS[case]
    train_layers(tmp_path, features, layers)
    whole = predict(tmp_path, "arrays.npz")
    for name in (f"n{number}" for number in range(len(layers))):
        alone = predict(tmp_path, "arrays.npz", flags=["--layer", name])
        assert alone == [{name: line[name]} for line in whole]
