import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from zcode import InputError, describe
from zcode.texture import TextureDescriptor, classifier, feature_names


@pytest.fixture(scope="module")
def patches(samples):
    names = ["brick", "grass", "gravel"]
    pictures = [np.asarray(Image.open(samples / f"{name}.png")) for name in names]
    return [p[y : y + 80, 100 : 180 + y // 20] for p in pictures for y in range(0, 480, 80)], np.repeat(
        names, 6
    )


def test_the_transformer_gives_a_row_of_describe_for_each_image(patches):
    images = [*patches[0][:3], np.ma.masked_greater(patches[0][7], 150)]
    transformer = TextureDescriptor("ltp", threads=2)
    assert_array_equal(transformer.transform(images), [describe(i, descriptor="ltp") for i in images])
    assert list(transformer.get_feature_names_out()) == feature_names("ltp")
    stack = np.array([image[:, :80] for image in patches[0][:2]])
    assert_array_equal(TextureDescriptor().fit_transform(stack)[1], describe(stack[1]))


def test_the_transformer_names_the_image_at_fault():
    with pytest.raises(InputError, match=r"X\[1\].*no plane"):
        TextureDescriptor().transform([np.eye(4), np.ones(4)])


@pytest.mark.parametrize("kind", ["linear", "ridge", "nearest"])
def test_a_pipeline_can_be_searched_and_pickled(patches, kind):
    pipeline = make_pipeline(TextureDescriptor(), classifier(kind))
    search = GridSearchCV(pipeline, {"texturedescriptor__descriptor": ["z", "ltp"]}, cv=2).fit(*patches)
    assert search.cv_results_["mean_test_score"][0] == 1
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(patches[0]), patches[1])


def test_kth_tips_error_is_under_half_of_lbps(public_data):
    paths = sorted(public_data("kth-tips").glob("*/*.png"))
    vectors = TextureDescriptor().transform(np.asarray(Image.open(path).convert("L")) for path in paths)
    labels = np.array([path.parent.name for path in paths])
    errors = []
    for seed in range(10):
        training = np.random.default_rng(seed).permuted(np.tile(np.arange(81) < 40, (10, 1)), axis=1).ravel()
        model = classifier("nearest").fit(vectors[training], labels[training])
        errors.append(1 - model.score(vectors[~training], labels[~training]))
    assert np.mean(errors) < 0.03  # LBP's is over 0.06, and takes ten times as long to find.
