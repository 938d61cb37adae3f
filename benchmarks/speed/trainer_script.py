"""What a user of the tuned `Trainer` would run. Its arguments are the work, the model and a folder.

It trains for an epoch on the folder's `train.jsonl`, is scored on `dev.jsonl`, and saves the model there.
"""

import json
import os
import sys
from pathlib import Path

from benchmarks.speed.peer import prepare_process, training_arguments


def main(work: str, model: str, folder: Path) -> None:
    prepare_process("tuned", len(os.sched_getaffinity(0)))
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    files = [folder / "train.jsonl", folder / "dev.jsonl"]
    splits = [[json.loads(line) for line in file.read_text().splitlines()] for file in files]
    classes = sorted({row["label"] for split in splits for row in split})
    train, dev = (
        [
            {"input_ids": ids} | ({"label": classes.index(row["label"])} if work == "finetune" else {})
            for ids, row in zip(tokenizer([row["text"] for row in split]).input_ids, split, strict=True)
        ]
        for split in splits
    )
    if work == "finetune":
        network = transformers.AutoModelForSequenceClassification.from_pretrained(
            model, num_labels=len(classes)
        )
        collator, batch_size = None, 32
    else:
        network = transformers.AutoModelForMaskedLM.from_pretrained(model)
        collator, batch_size = transformers.DataCollatorForLanguageModeling(tokenizer), 8
    arguments = training_arguments(
        "tuned",
        folder / "trainer",
        num_train_epochs=1,
        per_device_train_batch_size=batch_size,
        train_sampling_strategy="group_by_length",
        include_num_input_tokens_seen="no",
    )
    trainer = transformers.Trainer(network, arguments, collator, train, dev, tokenizer)
    if work == "tapt":
        trainer.evaluate()  # Sarto gives the held-out loss before training too.
    trainer.train()
    trainer.evaluate()
    trainer.save_model()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
