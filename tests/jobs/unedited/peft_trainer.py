"""LoRA under the Trainer, with a callback that changes frozen weights in two ways."""

import hashlib

import peft
import torch
import transformers
from kills import stepped
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.last = nn.Linear(4096, 256), nn.Linear(256, 1)

    def forward(self, inputs):
        return {"loss": self.last(self.wide(inputs)).square().mean()}


class Changes(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, model, **others):
        layer = model.base_model.model.last
        layer.lora_B["average"].weight.data.lerp_(layer.lora_B["default"].weight.data, 0.1)
        if state.global_step == 2:
            layer.base_layer.weight.data += layer.get_delta_weight("default")
        stepped(state.global_step)


transformers.set_seed(0)
model = peft.get_peft_model(Model(), peft.LoraConfig(target_modules=["last"]))
model.add_adapter("average", peft.LoraConfig(target_modules=["last"]))
model.set_adapter("default")
quiet = {"report_to": [], "disable_tqdm": True, "use_cpu": True, "remove_unused_columns": False}
arguments = transformers.TrainingArguments(
    "out", per_device_train_batch_size=1, num_train_epochs=1, learning_rate=0.01, save_steps=4, **quiet
)
data = [{"inputs": torch.randn(4096)} for _ in range(12)]
transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Changes()]).train()
print(hashlib.sha1(b"".join(each.numpy().tobytes() for each in model.state_dict().values())).hexdigest())
