# Named entities in KIND's Wikinews part: the fine-tuning of the preset `bureauberto`, for one epoch and one seed.
tasks:
  wikinews: {kind: ner, train: $SARTO_DATA/kind/WN_train.tsv, dev: $SARTO_DATA/kind/WN_dev.tsv}
encoders:
  distilbert: {base: distilbert/distilbert-base-multilingual-cased}
finetune:
  tagger: {task: wikinews, encoders: [distilbert], epochs: 1, batch_size: 16, lr: 3e-5}
