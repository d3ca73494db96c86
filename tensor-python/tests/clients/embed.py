from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

NAME = "Xenova/all-MiniLM-L6-v2"


def results():
    TextEmbedding.add_custom_model(NAME, PoolingType.MEAN, True, ModelSource(hf=NAME), 384, "onnx/model.onnx")
    return list(TextEmbedding(NAME).embed(["Knead the dough.", "The train is very late."]))
