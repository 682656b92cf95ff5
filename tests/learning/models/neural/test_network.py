import numpy as np
import pytest
import torch
from torch.nn import functional

from aecli.errors import UsageError
from aecli.learning.models.neural.fused import BlockShape, fused_block
from aecli.learning.models.neural.inputs import log_powers
from aecli.learning.models.neural.network import Network, eca_kernel
from aecli.settings.models import Architecture, CnnSettings
from tests.plain_cnn import PlainCnn

PUBLISHED = {"filter_bank": False, "strides": (1,)}
VARIANTS = [
    {},
    PUBLISHED,
    {"filter_bank": False},
    {"kernels": (5, 24), "strides": (2, 6), "inner_kernel": 4, "widths": (3, 7)},
    PUBLISHED | {"kernels": (64,)},
    PUBLISHED | {"lstm": False},
    *(PUBLISHED | {"attention": name} for name in ("se", "cbam", "coordinate", "none")),
    *(PUBLISHED | {"activation": name} for name in ("relu", "elu", "leaky-relu")),
]


def network_windows_and_inputs(layout):
    torch.manual_seed(0)
    windows = torch.randn(6, 259)  # pooling leaves a remainder
    bands = torch.from_numpy(log_powers(windows.numpy(), layout))
    return Network(layout, 3), windows, bands if layout.filter_bank else windows[..., None]


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_logits_match_plain_pytorch_through_training(variant):
    layout = Architecture(**variant)
    ours, windows, inputs = network_windows_and_inputs(layout)
    histories = []
    for network, x in ((ours, inputs), (PlainCnn(ours, layout), windows)):
        optimiser, history = torch.optim.SGD(network.parameters(), lr=0.3), []
        for _ in range(3):
            history.append(logits := network(x))
            optimiser.zero_grad()
            functional.cross_entropy(logits, torch.arange(6) % 3).backward()
            optimiser.step()
        histories.append(torch.stack(history).detach())
    assert (histories[0][-1] - histories[0][0]).abs().max() > 0.005
    torch.testing.assert_close(*histories, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("pool", [2, 3, 8])
def test_the_fused_block_matches_torch_with_ties_and_extremes(pool):
    torch.manual_seed(0)
    x = torch.cat([torch.randn(19, 4, 9).mul(2).round(), torch.randn(19, 4, 9) * 15], dim=2)
    given = x, torch.eye(4)[..., None], torch.ones(4), torch.randn(4, 4) / 9
    x, weight, bias, mixing = (each.requires_grad_() for each in given)
    plain = functional.elu(functional.conv1d(x.permute(2, 1, 0), weight, bias))
    plain = plain * torch.sigmoid(plain.mean(dim=2) @ mixing.T)[..., None]
    expected = functional.max_pool1d(plain, pool).permute(2, 1, 0)
    actual = fused_block(BlockShape(1, pool, (1.0, 1.0, 0.0)), *given)
    torch.testing.assert_close(actual, expected)
    weights = torch.randn_like(expected)
    gradients = (torch.autograd.grad(y, given, weights) for y in (actual, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("variant", [{}, PUBLISHED])
def test_the_mixed_precision_path_stays_close(variant):
    network, _, inputs = network_windows_and_inputs(Architecture(**variant))
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(inputs)
    logits.sum().backward()
    assert logits.dtype == torch.bfloat16
    assert all(each.grad.isfinite().all() for each in network.parameters())
    torch.testing.assert_close(logits.float(), network(inputs), atol=0.03, rtol=0)


def test_a_tone_lights_its_band_with_its_power():
    tones = np.float32([[1], [10]]) * np.sin(np.pi * (10.5 / 32) * np.arange(512, dtype="f4"))
    quiet, loud = log_powers(tones, Architecture(kernels=(64,)))[:, 20]
    assert quiet.argmax() == 10
    # Half the amplitude meets a unit-norm sine taper, whose sum is (2K/π) / √(K/2).
    assert np.exp(quiet[10]) == pytest.approx(2 * 64 / np.pi**2, rel=0.01)
    assert loud[10] - quiet[10] == pytest.approx(np.log(100), abs=1e-4)


def test_published_branches_end_32_steps_long():
    network = Network(Architecture(**PUBLISHED, widths=(16, 32, 32)), 4)
    assert network.middle(torch.zeros(2, 256, 1)).shape == (32, 2, 96)


def test_eca_kernel_is_the_nearest_odd_number():
    assert [eca_kernel(c) for c in (1, 4, 16, 32, 64, 256)] == [1, 1, 3, 3, 3, 5]


@pytest.mark.parametrize(
    ("given", "finding"),
    [
        ({"kernels": ()}, "empty"),
        ({"kernels": (16,) * 9}, "9 values"),
        ({"widths": ()}, "empty"),
        ({"strides": (1, 2)}, "2 values for 3"),
        ({"strides": (2, 3, 4)}, "stride of 3"),
        ({"strides": (32,)}, "kernel 16"),
        ({"window_samples": 100}, "leave nothing"),
        ({"widths": (8,) * 30}, "leave nothing"),
    ],
)
def test_impossible_layers_are_refused(given, finding):
    with pytest.raises(UsageError, match=finding):
        CnnSettings(**given)


@pytest.mark.parametrize(
    ("given", "flag"),
    [
        ({"lstm": False, "lstm_width": 8}, "--lstm-width"),
        ({"filter_bank": False, "widths": (8,), "inner_kernel": 5}, "--inner-kernel"),
        ({"fold_networks": 8}, "--fold-networks"),
        ({"split": "none", "test_share": 0.5}, "--test-share"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(given, flag):
    with pytest.raises(UsageError, match=f"{flag} does nothing"):
        CnnSettings(**given).check()
