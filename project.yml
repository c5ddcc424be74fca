title: "A text classifier from category names and unlabelled text"
description: >
  Builds an installable spaCy pipeline from a corpus and a list of category names.
  Edit the vars, or override them:
  `python -m spacy project run all . --vars.corpus tickets.csv --vars.labels labels.txt`

vars:
  # A CSV, XLSX, Parquet, JSONL or text file, or a directory. The default is a model-written sample.
  corpus: "assets/messages.csv"
  # A text file with one name or taxonomy path per line, or a YAML or JSON file of records or a tree.
  labels: "assets/labels.txt"
  # Labelled texts to learn from, such as review/teach.xlsx once you have filled it in.
  examples: "assets/empty.csv"
  # Labelled texts to evaluate on, such as review/measure.xlsx. An empty file skips scoring.
  labelled: "assets/empty.csv"
  # Needed only if the column is not named text, body, message or similar.
  text_column: ""
  # A column to append to text_column, such as a body after a subject.
  second_text_column: ""
  # The second text of a pair, for entailment or paraphrase. Set `config` to configs/pairs.cfg.
  pair_column: ""
  # Needed only if the corpus is a workbook with several sheets of texts.
  sheet: ""
  # Needed only if your text files are not UTF-8, such as "cp1250".
  encoding: ""
  # Comma-separated metadata columns, such as "id,author,reply_to".
  meta_columns: ""
  # An LLM that labels up to `budget` texts, and the URL of its OpenAI-compatible API.
  # No text is sent unless both are set.
  llm: ""
  llm_url: ""
  budget: 300
  # Instructions to add to the LLM's prompt. They must not contain quotation marks.
  instructions: ""
  # More options for `weak train`, such as "--multi-label".
  train_options: ""
  # The paths of the review sheets. A sheet is never overwritten, so use a new path each round.
  teach_sheet: "review/teach.xlsx"
  measure_sheet: "review/measure.xlsx"
  config: "configs/default.cfg"
  name: "weak_textcat"
  version: "0.1.0"

directories: ["corpus", "training", "metrics", "packages", "standalone"]

workflows:
  all: [prepare, train, evaluate, package, export]
  review: [prepare, train, review-teach, review-measure]

commands:
  - name: prepare
    help: "Read the corpus and keep only its texts and metadata"
    script:
      - 'python -m spacy weak prepare "${vars.corpus}" corpus/texts.jsonl --text-column "${vars.text_column}" --text-column "${vars.second_text_column}" --pair-column "${vars.pair_column}" --sheet "${vars.sheet}" --encoding "${vars.encoding}" --meta-column "${vars.meta_columns}"'
    deps: ["${vars.corpus}"]
    outputs: ["corpus/texts.jsonl"]

  - name: train
    help: "Fit the classifier, and write metrics/report.html"
    script:
      - 'python -m spacy weak train corpus/texts.jsonl training/model --labels "${vars.labels}" --config "${vars.config}" --examples "${vars.examples}" --meta-column "${vars.meta_columns}" --encoding "${vars.encoding}" --llm "${vars.llm}" --llm-url "${vars.llm_url}" --budget ${vars.budget} --instructions "${vars.instructions}" --allow-empty --overwrite --report metrics/report.html ${vars.train_options}'
    # Adjacent vars in a list are interpolated as one value, so a literal path separates them.
    deps: ["${vars.labels}", "corpus/texts.jsonl", "${vars.config}", "corpus/texts.jsonl", "${vars.examples}"]
    outputs: ["training/model", "metrics/report.html"]

  - name: review-teach
    help: "Write a sheet of informative texts to check, for vars.examples"
    script:
      - 'python -m spacy weak review training/model corpus/texts.jsonl "${vars.teach_sheet}" --purpose teach'
    deps: ["training/model", "corpus/texts.jsonl"]

  - name: review-measure
    help: "Write a sheet of random texts to check, for vars.labelled"
    script:
      - 'python -m spacy weak review training/model corpus/texts.jsonl "${vars.measure_sheet}" --purpose measure'
    deps: ["training/model", "corpus/texts.jsonl"]

  - name: evaluate
    help: "Score the classifier on the labelled file, if it has rows"
    script:
      - 'python -m spacy weak evaluate training/model "${vars.labelled}" --output metrics/scores.json --text-column "${vars.text_column}" --text-column "${vars.second_text_column}" --pair-column "${vars.pair_column}" --encoding "${vars.encoding}" --allow-empty'
    deps: ["training/model", "${vars.labelled}"]
    outputs: ["metrics/scores.json"]

  - name: package
    help: "Build a wheel in packages/"
    script:
      # No quotes: on Windows they are passed to the command, and only `spacy weak` removes them.
      - 'python -m spacy package training/model packages --name ${vars.name} --version ${vars.version} --build wheel --force'
    deps: ["training/model"]
    outputs: ["packages"]

  - name: export
    help: "Build a wheel that needs no torch, in standalone/"
    script:
      - 'python -m spacy weak export training/model standalone --name "${vars.name}_standalone" --version "${vars.version}" --if-possible'
    deps: ["training/model"]
    outputs: ["standalone"]
