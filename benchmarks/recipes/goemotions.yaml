# GoEmotions: Reddit comments with one or more of 28 emotions.
tasks:
  emotions:
    kind: multilabel
    train: $SARTO_DATA/goemotions/train.tsv
    dev: $SARTO_DATA/goemotions/dev.tsv
    labels: $SARTO_DATA/goemotions/labels.txt
encoders:
  minilm: {base: sentence-transformers/all-MiniLM-L6-v2}
finetune:
  minilm:
    task: emotions
    encoders: [minilm]
    epochs: 3
    batch_size: 64
    lr: 2e-4
    head_lr: 2e-3
    class_weights: sqrt
