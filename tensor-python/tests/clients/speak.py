from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def results():
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name) for name in [VOICE, f"{VOICE}.json"]))
    (chunk,) = voice.synthesize("The train is very late.", SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0))
    return chunk.audio_float_array
