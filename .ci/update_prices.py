"""Prints src/model/prices.jsonl, from LiteLLM's price file (MIT licence).

    python3 .ci/update_prices.py model_prices_and_context_window.json > src/model/prices.jsonl

The output depends only on that file, not on today's date: bashloop applies a scheduled change when it is due.
"""

import argparse
import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PROVIDERS_PATH = Path(__file__).resolve().parents[1] / "src/model/providers.json"
INPUT_KEY = "input_cost_per_token"
# In the order of `Rates::from_list`.
RATE_KEYS = [INPUT_KEY, "output_cost_per_token", "cache_read_input_token_cost", "cache_creation_input_token_cost"]
SERVICE_TIERS = ["flex", "balanced", "priority", "ultrafast"]


def compute_rates(model: Json, threshold_suffix: str, tier_suffix: str) -> list[float]:
    """Returns USD per million tokens. A rate that `model` lacks is scaled as its input rate is."""

    def find_rate(key: str, threshold: str, tier: str) -> float:
        if key + threshold + tier in model:
            return float(model[key + threshold + tier])
        if key not in model:
            return find_rate(INPUT_KEY, threshold, tier)
        if threshold and tier:
            return find_rate(key, threshold, "") * find_rate(INPUT_KEY, "", tier) / float(model[INPUT_KEY])
        return float(model[key] * model[INPUT_KEY + threshold + tier] / model[INPUT_KEY])

    return [round(find_rate(key, threshold_suffix, tier_suffix) * 1e6, 6) for key in RATE_KEYS]


def list_rules(model: Json) -> list[Json]:
    """Returns one rule for each service tier and long-prompt threshold, the most specific last."""
    thresholds = {0: ""}
    for key in model:
        if model[INPUT_KEY] and (match := re.fullmatch(rf"{INPUT_KEY}(_above_(\d+)k_tokens)", key)):
            thresholds[int(match[2]) * 1000] = match[1]
    rules: list[Json] = []
    for tier in ["", *(tier for tier in SERVICE_TIERS if model.get(f"{INPUT_KEY}_{tier}"))]:
        for threshold, suffix in sorted(thresholds.items()):
            rules.append({"tier": tier, "above": threshold, "rates": compute_rates(model, suffix, tier and f"_{tier}")})
    if multiplier := model.get("provider_specific_entry", {}).get("fast"):
        for rule in [rule for rule in rules if not rule["tier"]]:
            rules.append({**rule, "tier": "fast", "rates": [round(rate * multiplier, 6) for rate in rule["rates"]]})
    return [{key: value for key, value in rule.items() if value} for rule in rules]


def encode_model(name: str, model: Json) -> Json:
    rules = list_rules(model)
    for change in sorted(model.get("scheduled_pricing", []), key=lambda change: change["effective_at"]):
        model = {**model, **change}
        start_time = int(datetime.fromisoformat(change["effective_at"]).timestamp())
        rules += [{"from": start_time, **rule} for rule in list_rules(model)]
    limits = {key: int(model[f"{key}_tokens"]) for key in ["max_input", "max_output"] if model.get(f"{key}_tokens")}
    return {"model": name, **limits, "prices": rules}


def select_models(price_file: Json) -> dict[str, Json]:
    """Returns the priced, tool-capable text models of bashloop's hosted providers, by PROVIDER/NAME."""
    providers = {entry["name"] for entry in json.loads(PROVIDERS_PATH.read_text()) if not entry.get("self_hosted")}
    models: dict[str, Json] = {}
    for key, model in price_file.items():
        provider = model.get("litellm_provider")
        is_usable = model.get("supports_function_calling") and model.get("mode") in ("chat", "responses")
        if provider in providers and is_usable and all(rate_key in model for rate_key in RATE_KEYS[:2]):
            name = f"{provider}/{key.removeprefix(f'{provider}/')}"
            # A model can be listed with and without its provider. LiteLLM prefers the first.
            if key == name or name not in models:
                models[name] = model
    return models


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("price_file", type=Path)
    for model_name, entry in sorted(select_models(json.loads(parser.parse_args().price_file.read_bytes())).items()):
        print(json.dumps(encode_model(model_name, entry), separators=(",", ":")))
