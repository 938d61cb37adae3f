# BureauBERTo: UmBERTo adapted to the Italian of public administration, banking and insurance.
# Auriemma, Madeddu, Miliani, Bondielli, Passaro and Lenci, Ital-IA 2023.
#
# Each setting is marked [reported] by the authors, found in their [code], or [ours] where both are silent.
# Their corpus and entity data are not public: put yours at these paths, or change the paths.
name: bureauberto

corpora:
  bureau:
    domains: {pa: text/pa, banking: text/banking, insurance: text/insurance}
    repair_accents: true      # [ours] Much official text writes attivita' for attività.
    held_out: 0.01            # [ours]

tasks:
  entities: {kind: ner, train: ner/train.conll, dev: ner/dev.conll}

encoders:
  umberto:
    base: Musixmatch/umberto-commoncrawl-cased-v1
  bureauberto:
    base: umberto
    vocab: {corpus: bureau, new_terms: 8305}      # [reported]
    pretrain:
      corpus: bureau
      epochs: 40              # [reported] as 17,400 steps. Full sequences make it about 9,500.
      batch_size: 8192        # [reported] as about 8k
      lr: 5e-5                # [reported]
      betas: [0.9, 0.98]      # [reported]
      weight_decay: 0.1       # [reported]
      mask_probability: 0.15  # [reported]
      warmup_ratio: 0.06      # [code]
      join_sentences: true    # [code]
      max_length: 512         # [ours]

fill_mask:
  words: {corpus: bureau, encoders: [umberto, bureauberto], k: [1, 3, 5, 10]}     # [reported]

finetune:                     # [ours]
  ner-base: &ner {task: entities, encoders: [umberto], seeds: [1, 2, 3], epochs: 4, batch_size: 16, lr: 3e-5}
  ner-adapted: {<<: *ner, encoders: [bureauberto]}

report:
  baselines: [ner-base]
