"""Writes what Transformers' Parakeet, in full precision, makes of a sample note. The tests hold our graphs to it.

It needs `torch`, `transformers` and `librosa`, which midrun itself does not. Run it from the repository's root.
"""

import av
import numpy as np
import torch
from transformers import AutoProcessor, ParakeetForTDT

REPOSITORY = "nvidia/parakeet-tdt-0.6b-v3"
NOTE, TARGET = "samples/conversations/correction.ogg", "tests/speech/parakeet_reference.npz"

with av.open(NOTE) as container:
    resampler = av.AudioResampler("s16", "mono", 16_000)
    frames = [part for frame in [*container.decode(audio=0), None] for part in resampler.resample(frame)]
samples = np.concatenate([frame.to_ndarray().ravel() for frame in frames]).astype(np.float32) / 32768

processor, model = AutoProcessor.from_pretrained(REPOSITORY), ParakeetForTDT.from_pretrained(REPOSITORY).eval()
inputs = processor(samples, sampling_rate=16_000, return_tensors="pt")
with torch.no_grad():
    encoded = model.encoder_projector(model.encoder(**inputs).last_hidden_state)[0]
    tokens = model.generate(**inputs, return_dict_in_generate=True).sequences
[text] = processor.batch_decode(tokens, skip_special_tokens=True)
features = inputs["input_features"][0, : int(inputs["attention_mask"].sum())]
np.savez_compressed(TARGET, features=features[::8].half().numpy(), frames=encoded.half().numpy(), text=text)
