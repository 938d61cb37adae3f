# Drug names in Reddit comments, as Prodigy exports them. Dev is a fifth of the training file.
tasks:
  drugs: {kind: ner, train: $SARTO_DATA/drugs/drugs_training.jsonl, dev_share: 0.2}
encoders:
  minilm: {base: sentence-transformers/all-MiniLM-L6-v2}
finetune:
  tagger: {task: drugs, encoders: [minilm], epochs: 5, lr: 1.5e-4, batch_size: 16, precision: bf16}
