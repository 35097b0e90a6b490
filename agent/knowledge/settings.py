from midrun.common.setting_types import Section


class EmbeddingSettings(Section):
    pass
