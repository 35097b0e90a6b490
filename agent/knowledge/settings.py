from pathlib import Path
from typing import Self

from pydantic import model_validator

from midrun.common.setting_types import ModelOrFolder, Secret, Section, Url

DEFAULT_MODEL = "ibm-granite/granite-embedding-278m-multilingual"
NO_MODEL = "none"


class EmbeddingSettings(Section):
    model: ModelOrFolder = DEFAULT_MODEL
    base_url: Url | None = None
    api_key: Secret | None = None

    @property
    def is_local(self) -> bool:
        return not self.base_url and self.model != NO_MODEL

    @model_validator(mode="after")
    def _known_model(self) -> Self:
        if self.base_url and "model" not in self.model_fields_set:
            raise ValueError("embeddings.base_url needs embeddings.model, the name of one of the service's models")
        if not (self.base_url or self.model == NO_MODEL or Path(self.model).parent.name):
            raise ValueError(
                f'embeddings.model must be a Hugging Face repository, a folder or "{NO_MODEL}"; '
                "a service's model needs embeddings.base_url"
            )
        return self
