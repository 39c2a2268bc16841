"""The architectures whose caches can be shared. Every other model runs through plain `generate`."""

from typing import Any

DENSE_TEXT_MODELS = {"llama", "mistral", "smollm3", "gemma3_text", "qwen2", "qwen3", "qwen3_5_text"}
DENSE_TEXT_MODELS |= {"qwen2_vl_text", "qwen2_5_vl_text", "qwen3_vl_text"}
MIXTURE_TEXT_MODELS = {"qwen3_moe", "qwen3_vl_moe_text"}
VISION_MODELS = {"idefics3", "smolvlm", "llava", "internvl", "gemma3"}
VISION_MODELS |= {"qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe", "qwen3_5"}
# With these, a token's encoding depends on the longest sequence in the batch.
LENGTH_DEPENDENT_ROPE_TYPES = ("dynamic", "longrope")


def supports_shared_cache(config: Any) -> bool:
    text_config = config.get_text_config()
    rope_type = (getattr(text_config, "rope_parameters", None) or {}).get("rope_type")
    is_pixtral = config.model_type == "llava" and config.vision_config.model_type == "pixtral"
    return (
        text_config.model_type in DENSE_TEXT_MODELS | MIXTURE_TEXT_MODELS
        and (config is text_config or config.model_type in VISION_MODELS)
        and rope_type not in LENGTH_DEPENDENT_ROPE_TYPES
        and not is_pixtral
        and not getattr(text_config, "final_logit_softcapping", None)
        and not getattr(text_config, "attn_logit_softcapping", None)
    )


def supports_quantization(config: Any) -> bool:
    """Return whether the model supports the shared cache, and uses its weights only by calling linear layers."""
    return supports_shared_cache(config) and config.get_text_config().model_type in DENSE_TEXT_MODELS


def get_attention_layer_indices(text_config: Any) -> list[int]:
    """Return the layers that have a key-value cache. The others are recurrent."""
    layer_types = getattr(text_config, "layer_types", None) or ["full_attention"] * text_config.num_hidden_layers
    return [index for index, layer_type in enumerate(layer_types) if layer_type != "linear_attention"]
