"""Pictures against Pillow, and texts against the tokenizers package."""

import json

import numpy as np
import pytest
import tensor_rs as tr
from PIL import Image, ImageOps
from tensor_rs.prepare import Classes, Pictures, Texts
from tokenizers import Tokenizer, models, pre_tokenizers, processors

BICUBIC, BILINEAR = Image.Resampling.BICUBIC, Image.Resampling.BILINEAR
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 95, 3), np.uint8))
TIMM = {"input_size": [3, 28, 28], "crop_pct": 0.875, "interpolation": "bicubic", "mean": [0, 0, 0], "std": [1, 1, 1]}


@pytest.fixture
def folder(tmp_path, model):
    (tmp_path / "model.onnx").write_bytes(model("g (float[n, 3, h, w] x) => (y) { y = Identity (x) }"))
    return tmp_path


def assert_same(inputs, expected):
    difference = np.abs(inputs["x"][0].transpose(1, 2, 0) * 255 - np.asarray(expected))
    # Pillow's weights are in fixed point, so it may round a few pixels the other way.
    assert difference.max() < 1.001 and difference.mean() < 0.02


@pytest.mark.parametrize(
    ("config", "scaled", "corner", "resample"),
    [
        ({"size": {"height": 28, "width": 28}}, (28, 28), (0, 0), BILINEAR),
        ({"size": {"shortest_edge": 31}, "crop_size": 28, "resample": 3}, (49, 31), (10, 1), BICUBIC),
        (
            {"size": 28, "crop_pct": 0.875, "image_processor_type": "ConvNextImageProcessor"},
            (50, 32),
            (11, 2),
            BILINEAR,
        ),
        ({"size": 32, "crop_size": 28, "do_center_crop": True}, (32, 32), (2, 2), BILINEAR),
        ({"pretrained_cfg": TIMM}, (50, 32), (11, 2), BICUBIC),
        ({"pretrained_cfg": TIMM | {"crop_pct": 0.9}}, (49, 31), (10, 2), BICUBIC),
        ({"pretrained_cfg": TIMM | {"crop_mode": "squash"}}, (32, 32), (2, 2), BICUBIC),
    ],
)
def test_a_picture_is_scaled_and_cropped_as_its_folder_says(folder, config, scaled, corner, resample):
    (folder / ("config.json" if "pretrained_cfg" in config else "preprocessor_config.json")).write_text(
        json.dumps(config)
    )
    expected = PHOTO.resize(scaled, resample).crop((*corner, corner[0] + 28, corner[1] + 28))
    assert_same(Pictures(folder)(PHOTO), expected)


def test_a_letterbox_holds_the_upright_picture(folder):
    exif = Image.Exif()
    exif[0x0112] = 6
    PHOTO.rotate(90, expand=True).save(folder / "turned.png", exif=exif)
    expected = ImageOps.pad(PHOTO, (38, 40), BILINEAR, (114, 114, 114))
    assert_same(Pictures(folder / "model.onnx", size=(40, 38), fit="letterbox")(folder / "turned.png"), expected)


def test_a_step_that_is_not_done_is_refused(folder):
    (folder / "preprocessor_config.json").write_text('{"size": 28, "keep_aspect_ratio": true}')
    with pytest.raises(NotImplementedError, match="keep_aspect_ratio"):
        Pictures(folder)
    assert Pictures(folder, ignore_config=True, size=8)(PHOTO, PHOTO.convert("L"))["x"].shape == (2, 3, 8, 8)


def test_texts_are_grouped_by_length_and_cut_inside_their_special_tokens(tmp_path, model):
    graph = """g (int64[n, m] input_ids, int64[n, m] attention_mask) => (hidden) {
        table = Constant <value = float[3, 2] {1, 1, 3, 0, 0, 4}> ()  hidden = Gather (table, input_ids)
    }"""
    (tmp_path / "model.onnx").write_bytes(model(graph))
    tokenizer = Tokenizer(models.WordLevel({"end": 0, "a": 1, "b": 2}, "end"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("$A end", special_tokens=[("end", 0)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    tokenizer.enable_truncation(5)
    sentences, table = ["a b a b a b a", "b", "a a b"], np.array([[1, 1], [3, 0], [0, 4]])
    texts, encoder = Texts(tmp_path, max_tokens=5), tr.Model(tmp_path / "model.onnx")
    batches = texts.batches(sentences, 2)
    assert [batch.rows for batch in batches] == [[1, 2], [0]]
    for batch in batches:
        means = np.array([table[tokenizer.encode(sentences[row]).ids].mean(0) for row in batch.rows])
        expected = means / np.linalg.norm(means, axis=1, keepdims=True)
        np.testing.assert_allclose(texts.embeddings(encoder.run(batch.inputs), batch), expected, rtol=1e-6)


def test_independent_classes_get_a_sigmoid(folder):
    assert Classes(folder).top(np.log([[1, 3], [4, 1]])) == [[("1", 0.75)], [("0", pytest.approx(0.8))]]
    (folder / "config.json").write_text('{"problem_type": "multi_label_classification"}')
    assert Classes(folder, ["a", "b"]).top([0, -100], 1) == [[("a", 0.5)]]
