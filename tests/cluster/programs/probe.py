"""Fine-tunes a classifier with transformers' Trainer. It handles no signal."""

import sys

import transformers
from holding import hold
from transformers.trainer_utils import get_last_checkpoint

model, lr, seed, out, held = sys.argv[1:]
transformers.set_seed(int(seed))
tokenizer = transformers.AutoTokenizer.from_pretrained(model)
rows = [{**tokenizer(f"a {word} film"), "label": label} for label, word in enumerate(["bad", "good"])] * 8


class Holding(transformers.TrainerCallback):
    def on_save(self, args, state, control, **_):
        hold(held, f"trial-{lr}")


arguments = transformers.TrainingArguments(
    out,
    learning_rate=float(lr),
    seed=int(seed),
    num_train_epochs=3,
    per_device_train_batch_size=4,
    eval_strategy="epoch",
    save_strategy="epoch",
    use_cpu=True,
)
transformers.Trainer(
    transformers.AutoModelForSequenceClassification.from_pretrained(model),
    arguments,
    train_dataset=rows,
    eval_dataset=rows,
    processing_class=tokenizer,
    callbacks=[Holding()],
).train(resume_from_checkpoint=get_last_checkpoint(out))
