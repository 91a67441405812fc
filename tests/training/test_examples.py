import numpy as np
import pytest
import torch

from cxr_pacs.training import lesions
from cxr_pacs.training.augment import augment
from cxr_pacs.training.cases import Case, Cases
from cxr_pacs.training.consensus import Consensus
from cxr_pacs.training.examples import Examples
from cxr_pacs.training.tensors import TensorCache
from tests.support import labelled


def test_augmentation_keeps_left_and_right_and_the_range():
    torch.manual_seed(0)
    images = torch.full((200, 1, 32, 32), 0.2)
    images[..., :16] = 0.8
    varied = augment(images)
    assert (varied[..., 16, 8] > varied[..., 16, 24]).all()
    assert 0 <= varied.min() < varied.max() <= 1


@pytest.mark.parametrize("kind", lesions.KINDS, ids=lambda kind: kind.findings[0])
def test_a_drawn_lesion_brightens_a_lung_where_its_shape_says(kind):
    torch.manual_seed(0)
    films = torch.full((50, 1, 192, 192), 0.8)
    films[..., 10:160, 20:90] = films[..., 10:160, 102:172] = 0.2
    films[..., 10:160, 20:45] = 0.8
    drawn, shapes = lesions.draw(films, [kind] * len(films))
    assert torch.equal(drawn[shapes == 0], films[shapes == 0])
    assert (drawn >= films).all()
    assert drawn.max() <= 0.8 + 1e-6
    assert ((drawn - films).amax((1, 2, 3)) > 0.05).all()


def batch_of(tmp_path, findings):
    """Eighty films, of which the odd ones have every finding."""
    path = labelled.save_film(tmp_path / "film.png")
    cases = Cases("", findings, [Case(path, str(n), (n % 2,) * len(findings)) for n in range(80)])
    examples = Examples(cases, np.ones(80, bool), TensorCache(cases.paths, 64, tmp_path, 1), "cpu")
    examples.batch(np.arange(80), 64, progress=0, seed=1)  # It must leave no trace in the next.
    return examples.batch(np.arange(80), 64, progress=0, seed=0)


def test_only_normal_films_get_lesions_and_lose_the_labels_that_one_could_change(tmp_path):
    batch = batch_of(tmp_path, ("cardiomegaly", "chest_drain", "lung_lesion"))
    assert batch.drawn[::2].any()
    assert not batch.drawn[1::2].any()
    assert batch.columns.tolist() == [2] * len(batch.shapes) == [2] * batch.drawn.sum()
    assert (batch.labels[batch.drawn, 0] == 0).all()
    assert torch.equal(batch.labels[:, 1:].isnan(), batch.drawn[:, None].expand(-1, 2))


def test_nothing_is_drawn_for_labels_that_no_lesion_teaches(tmp_path):
    batch = batch_of(tmp_path, ("chest_drain",))
    assert not batch.drawn.any()
    assert batch.labels.isfinite().all()


def test_the_consensus_is_of_the_answers_that_were_given():
    consensus = Consensus(members=2, films=3, findings=1)
    consensus.answers[:, 0, 0], consensus.answers[0, 1] = torch.tensor([0.2, 0.4]), 0.9
    consensus.end_epoch()
    consensus.answers[1, 0] = 0.7
    consensus.end_epoch()
    np.testing.assert_allclose(consensus.probabilities[:, 0], [0.5, 0.9, np.nan], rtol=1e-6)
