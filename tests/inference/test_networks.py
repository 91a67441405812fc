import pytest
import torch

from cxr_pacs.inference.networks import ChestNet, Ensemble, fold, unfold


@pytest.fixture
def images():
    torch.manual_seed(0)
    return torch.rand(3, 1, 96, 96)


def test_folding_loses_nothing_and_starts_both_halves_at_the_midline(images):
    halves = fold(images)
    assert torch.equal(unfold(halves), images)
    assert torch.equal(halves[..., 0], torch.cat([images[..., 47], images[..., 48]]))


@torch.no_grad()
def test_the_sides_share_filters_but_are_told_apart(images):
    network = ChestNet(2).eval()

    def mirrors():
        return torch.allclose(network(images.flip(-1))[1], network(images)[1].flip(-1), atol=1e-5)

    assert not mirrors()
    network.place.weight[:, 2] = 0
    assert mirrors()


@torch.no_grad()
def test_an_image_is_never_paired_with_half_of_another(images):
    network = Ensemble([ChestNet(2), ChestNet(2)]).eval()
    for together, alone in zip(network(images), network(images[1:2]), strict=True):
        torch.testing.assert_close(together[1:2], alone)


@torch.no_grad()
def test_an_ensemble_is_the_mean_of_its_members(images):
    first, second = ChestNet(2).eval(), ChestNet(2).eval()
    torch.testing.assert_close(
        Ensemble([first, second])(images)[0], (first(images)[0] + second(images)[0]) / 2
    )
