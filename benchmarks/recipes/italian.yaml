# BureauBERTo's method, cut to fit on two cores. What is not marked is as in the preset `bureauberto`.
corpora:
  bureau:
    domains: {pa: $SARTO_DATA/italian/pa, banking: $SARTO_DATA/italian/banking, insurance: $SARTO_DATA/italian/insurance}
    repair_accents: true
    held_out: 0.05            # Enough sentences to test in each domain.
tasks:
  adg: {kind: ner, train: $SARTO_DATA/kind/ADG_train.tsv, dev: $SARTO_DATA/kind/ADG_dev.tsv}
encoders:
  distilbert:
    base: distilbert/distilbert-base-multilingual-cased
  adapted:
    base: distilbert
    vocab: {corpus: bureau, new_terms: 2000}      # Rarer terms would hardly be seen in so short a run.
    pretrain:
      corpus: bureau
      max_steps: 210          # A fifth of an epoch,
      batch_size: 32          # in small steps,
      max_length: 128
      lr: 2e-4                # at a rate that moves the model in so few.
      betas: [0.9, 0.98]
      weight_decay: 0.1
      warmup_ratio: 0.06
      join_sentences: true
      held_out_tokens: 8192
      checkpoint_every: 10m
fill_mask:
  words: {corpus: bureau, encoders: [distilbert, adapted], sentences: 400}
finetune:
  base: &ner
    task: adg
    encoders: [distilbert]
    seeds: [1, 2, 3]
    epochs: 1                 # The preset has four.
    batch_size: 16
    lr: 3e-5
  adapted: {<<: *ner, encoders: [adapted]}
report:
  baselines: [base]
