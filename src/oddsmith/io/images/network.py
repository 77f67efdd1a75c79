"""The features of a pretrained network, by timm. Only safetensors weights are ever loaded."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import file_digest
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from oddsmith.engine.progress import report_progress
from oddsmith.errors import OddsmithError
from oddsmith.model.pictures import LOCAL_PREFIX, Network

_HUB_PREFIX = "hf-hub:"
_WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class Extractor:
    network: Network
    module: Any
    transform: Any
    side: int  # of the images that the network takes

    def prepared(self, image: Image.Image) -> np.ndarray:
        # The transform keeps proportions until it crops, which makes a thin strip enormous.
        width, height = (min(side, 4 * min(image.size)) for side in image.size)
        left, top = (image.width - width) // 2, (image.height - height) // 2
        middle = image.crop((left, top, left + width, top + height))
        return np.asarray(self.transform(middle.convert("RGB")))

    def features(self, batch: Sequence[np.ndarray], threads: int) -> np.ndarray:
        import torch

        earlier = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            with torch.inference_mode():
                inputs = torch.from_numpy(np.stack(batch))
                outputs = self.module(inputs.contiguous(memory_format=torch.channels_last))
                return outputs.flatten(1).numpy()
        finally:
            torch.set_num_threads(earlier)


def named_network(name: str | os.PathLike[str]) -> Network:
    """Take a hub name, with or without its prefix and the owner timm; or a folder."""
    text = os.fspath(name).removeprefix(LOCAL_PREFIX)
    if os.path.isdir(folder := os.path.expanduser(text)):
        return Network(LOCAL_PREFIX + os.path.abspath(folder))
    text = text.removeprefix(_HUB_PREFIX).removeprefix("hf_hub:")
    return Network(text if "/" in text else f"timm/{text}")


def extractor_of(network: Network) -> Extractor:
    """Refuse weights other than those that a model was fitted with."""
    report_progress(f"Loading {network.name}")
    try:
        import timm  # noqa: F401
    except (ImportError, RuntimeError) as error:  # the latter, if torchvision does not match torch
        raise OddsmithError(
            f"A network's features need timm and torch, which cannot be imported ({error}). "
            "Install oddsmith's torch extra."
        ) from None
    weights = _weights_file(network.name)
    with weights.open("rb") as file:
        checksum = file_digest(file, "sha256").hexdigest()
    if network.sha256 not in (None, checksum):
        raise OddsmithError(
            f"The weights of {network.name} are not those that the model was fitted with, so its "
            "predictions would be wrong. Fit the model again."
        )
    return _built(replace(network, sha256=checksum), weights)


def _weights_file(name: str) -> Path:
    if name.startswith(LOCAL_PREFIX):
        path = Path(name.removeprefix(LOCAL_PREFIX), _WEIGHTS)
        if not path.is_file():
            raise OddsmithError(
                f"There is no {path}. A network's folder needs config.json and {_WEIGHTS}; weights "
                "in other formats are pickles, which can run code, so they are not loaded."
            )
        return path
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, _WEIGHTS))
    except Exception as error:  # the hub's errors share no base class but this
        raise OddsmithError(
            f"Could not get {_WEIGHTS} of {name} from the Hugging Face hub "
            f"({type(error).__name__}). Check the name and the connection. Offline, give a folder "
            f"that holds the network's config.json and {_WEIGHTS}."
        ) from error


@lru_cache(maxsize=1)
def _built(network: Network, weights: Path) -> Extractor:
    import timm
    import torch
    from safetensors.torch import load_file

    source = network.name if network.name.startswith(LOCAL_PREFIX) else _HUB_PREFIX + network.name
    try:
        # Left to load the weights itself, timm may fall back on a pickle.
        module = timm.create_model(source, pretrained=False)
        module.load_state_dict(load_file(weights))
        module.reset_classifier(0)
        settings = timm.data.resolve_model_data_config(module)
        channels, *sides = settings["input_size"]
        transform = timm.data.create_transform(**settings)
    except Exception as error:  # a foreign configuration can fail anywhere
        raise OddsmithError(
            f"timm cannot build {network.name} ({type(error).__name__}: {str(error)[:120]}). "
            "Choose a network that was published for timm, such as timm/resnet18.a1_in1k."
        ) from error
    if channels != 3:
        raise OddsmithError(f"{network.name} does not take RGB images. Choose another network.")
    module = module.eval().to(memory_format=torch.channels_last)
    return Extractor(network, module, transform, max(sides))
