# The tables that `python -m benchmarks tables` writes between these markers in a document:
#   <!-- table: NAME -->
#   <!-- end table -->
#
# A cell's settings are those of its table, overridden by its column's and then by its row's:
#   run       The benchmark and its options. The column's and row's `options` are appended.
#   name      The result row, followed by `suffix`. A table row that is a string is its name.
#   field     The measurement, less the measurement `minus` if that is set.
#   format    A Python format string. The default is "{:.1f}".
#   teacher   Whether the figure depends on the teacher. It is then marked with ‡ if `name` is in
#             `teacher_overlap`, or if `overlap` is true.
#   text      For a column: the key of literal text in each row, in place of a measurement.
#   only      For a row: the titles of the columns that it fills.

# The teacher was trained on these sets' labels, or on those of an overlapping set.
teacher_overlap:
  [agnews_official, banking77, banking77_llm, hate_offensive, hwu64, sst2, yelp, mean]

tables:
  readme:
    header: ""
    show_sources: false
    run: default_suites
    field: macro_f1
    columns:
      - {title: Work suite, name: mean}
      - {title: AG News, name: agnews_official, options: --suite standard}
      - {title: DBpedia, name: dbpedia, options: --suite standard}
      - {title: 20 Newsgroups, name: 20news, options: --suite standard}
      - {title: Banking77, name: banking77, options: --suite standard}
      - {title: SST-2, name: sst2, options: --suite standard}
    rows:
      - {title: Names alone, field: names_macro_f1}
      - {title: "**Names and unlabelled corpus**", teacher: true}
      - title: The same, without the teacher
        options: --no-teacher
        only: [AG News, DBpedia, 20 Newsgroups, Banking77, SST-2]
      - title: With 100 random examples
        options: --examples 100 --draws 3
        teacher: true
        only: [Work suite]
      - title: Embeddings and logistic regression, on the same examples
        options: --examples 100 --draws 3
        field: logistic_macro_f1
        only: [Work suite]
      - title: With 300 gold answers to [its questions](docs/llm.md)
        run: oracle --budget 300
        field: score
        teacher: true
        only: [Work suite]
      - {title: Every label given, options: --supervised, only: [Work suite]}

  work-suite:
    run: default_suites
    field: macro_f1
    columns:
      - {title: Names, field: names_macro_f1}
      - {title: Seed 0, teacher: true}
      - {title: Seed 1, options: --seed 1, teacher: true}
      - {title: Seed 2, options: --seed 2, teacher: true}
      - {title: True shares, options: --shares, teacher: true}
      - {title: 100 random examples, options: --examples 100 --draws 3, teacher: true}
      - {title: Supervised, options: --supervised}
    rows:
      - github_issues
      - cfpb
      - airline_complaints
      - humaid_llm
      - scicite
      - fomc_llm
      - hwu64
      - hate_offensive
      - &mean {name: mean, title: Mean}
      - {name: label-free mean, title: Mean of the first six}
      - name: mean
        title: Mean calibration error (15 bins)
        field: calibration_error
        format: "{:.3f}"
        overlap: false
        only: [Seed 0, Seed 1, Seed 2, True shares, 100 random examples, Supervised]
      - name: github_issues
        title: Calibration error on github_issues
        field: calibration_error
        format: "{:.2f}"
        only: [Seed 0]

  other-languages:
    run: default_suites --sets germeval_de,laws_es,cycling_de
    columns: [{title: Names, field: names_macro_f1}, {title: auto, field: macro_f1}]
    rows: [germeval_de, laws_es, cycling_de, *mean]

  described-labels:
    run: default_suites --sets github_issues,cfpb,airline_complaints,humaid_llm,scicite,fomc_llm
    field: macro_f1
    columns:
      - {title: "Names, no teacher", options: --no-teacher}
      - {title: "Described, no teacher", options: --described-labels --no-teacher}
      - {title: Described, options: --described-labels}
    rows: [github_issues, cfpb, airline_complaints, humaid_llm, scicite, fomc_llm, *mean]

  discovery:
    run: discovery --no-teacher
    columns:
      - {title: Labels, field: label_count, format: "{:.0f}"}
      - {title: NMI, field: nmi}
      - {title: "NMI, BERTopic", field: bertopic_nmi}
      - {title: "NMI, BERTopic without outliers", field: bertopic_reassigned_nmi}
      - {title: Harmonic purity, field: harmonic_purity, format: "{:.2f}"}
      - {title: CPU seconds, field: seconds}
      - {title: "CPU seconds, BERTopic", field: bertopic_seconds}
    rows: [hwu64, banking77, airline_complaints, agnews, bills, mean]

  oracle-gold:
    header: Task
    run: oracle
    name: mean
    columns:
      - {title: Metric, text: metric}
      - {title: Budget, field: budget, format: "{:.0f}"}
      - {title: Score, field: score, teacher: true}
    rows:
      - {title: Work suite, metric: Macro-F1}
      - {title: Work suite, metric: Macro-F1, options: --budget 300}
      - {title: "[Six rare labels](#real-texts)", metric: Average precision, options: --part rare}

  oracle-llm:
    run: oracle --part llm
    columns:
      - {title: LLM, text: llm}
      - {title: Budget, field: budget, format: "{:.0f}"}
      - {title: Accuracy of the fit, field: score, teacher: true}
      - {title: Accuracy of the LLM, field: llm_accuracy}
    rows:
      - {name: banking77_llm, llm: GPT-4}
      - {name: humaid_llm, llm: GPT-4o}
      - {name: fomc_llm, llm: GPT-4}

  oracle-models:
    header: Model
    run: oracle --budget 300
    field: score
    columns: [{title: fomc_llm, name: fomc_llm}, {title: scicite, name: scicite}]
    rows:
      - {title: Default}
      - {title: "`--config accurate`", options: "--sets fomc_llm,scicite --model SeveralViews"}
      - title: Fine-tuned, one seed
        options: --sets fomc_llm --model TunedTransformer --seeds 1
        only: [fomc_llm]

  annotation:
    run: annotation --sets airline_complaints,humaid_llm,scicite
    columns: [{title: Page, field: page_macro_f1}, {title: Oracle, field: oracle_macro_f1}]
    rows: [airline_complaints, humaid_llm, scicite, *mean]

  annotation-latency:
    run: annotation --sets agnews_official --answers 60
    format: "{:.0f} ms"
    columns: [{title: Median, field: median_latency_ms}, {title: Maximum, field: max_latency_ms}]
    rows: [agnews_official]

  label-audit:
    run: label_audit
    columns:
      - {title: "`weak audit`", field: audit_precision}
      - {title: cleanlab, field: cleanlab_precision}
      - {title: "cleanlab, tuned", field: tuned_cleanlab_precision}
    rows:
      - airline_complaints
      - humaid_llm
      - scicite
      - fomc_llm
      - github_issues
      - {name: mean, title: "**Mean**"}
      - {name: mean, title: "Mean, with frequent labels as more likely flips", options: --noise frequency}

  thresholds:
    header: "`--target-accuracy`"
    run: selective_prediction
    format: "{:.1f}%"
    columns:
      - {title: Draws with a threshold, field: threshold_rate, format: "{:.0f}%"}
      - {title: Thresholds that miss, field: conditional_miss_rate}
      - {title: "Draws with a miss, worst data set", field: max_miss_rate}
    rows:
      - {name: all/0.8, title: "0.8"}
      - {name: all/0.9, title: "0.9"}
      - {name: all/0.95, title: "0.95"}

  standard-suite:
    run: default_suites --suite standard
    columns:
      - {title: "Macro-F1, names", field: names_macro_f1}
      - {title: "Macro-F1, no teacher", field: macro_f1, options: --no-teacher}
      - {title: Macro-F1, field: macro_f1, teacher: true}
      - {title: "Accuracy, no teacher", field: accuracy, options: --no-teacher}
      - {title: Accuracy, field: accuracy, teacher: true}
    rows: [agnews_official, dbpedia, 20news, r8, banking77, yelp, sst2, *mean]

  skewed-suite:
    header: Macro-F1
    run: default_suites --suite skewed
    field: macro_f1
    columns: [{title: No teacher, options: --no-teacher}, {title: Teacher, teacher: true}]
    rows: [*mean]

  few-shot:
    run: default_suites --sets banking77,trec --examples-per-label 8 --draws 3
    columns: [{title: Accuracy, field: accuracy, teacher: true}]
    rows: [banking77, trec]

  robustness:
    header: Variant
    run: robustness --seeds 1
    columns:
      - {title: Cases, field: case_count, format: "{}"}
      - {title: Names, field: names_macro_f1}
      - {title: auto, field: macro_f1}
      - {title: Regressions, field: regression_count, format: "{}"}
    rows: [whole, "9:1", "30:1", 50 texts, 200 texts, "1,000 texts", empty label, repeated text, all]

  verdicts:
    header: True accuracy of the pseudo-labels
    run: hyperparameter_search --part calibration
    format: "{}"
    columns:
      - {title: "`reliable`", field: reliable_count}
      - {title: "`check`", field: check_count}
      - {title: "`unreliable`", field: unreliable_count}
    rows: [Under 55%, 55 to 85%, Over 85%]

  accuracy-estimate:
    header: ""
    show_sources: false
    run: hyperparameter_search --part calibration
    columns: [{title: Mean absolute error, field: mean_absolute_error, format: "{:.0f} points"}]
    rows: [{name: estimate, title: Estimated accuracy}]

  ablation:
    header: Stage removed
    run: hyperparameter_search --part ablation
    columns:
      - {title: Names only, field: names_loss}
      - {title: With the teacher, field: teacher_loss}
      - {title: With the teacher and examples, field: examples_loss}
    rows:
      - {name: answer propagation, title: Propagation of answers to the corpus}
      - {name: mixture model, title: Gaussian mixture on the texts}
      - {name: prior weighting, title: Weighting of the class prior estimates}
      - {name: prior estimation, title: Estimation of class priors (uniform instead)}
      - {name: label spreading, title: Label spreading}
      - {name: self-training, title: Self-training}
      - {name: self-training classifier, title: The classifier in self-training}
      - {name: n-gram LSA, title: LSA of the n-grams}

  passages:
    run: noisy_text --part passages --no-teacher
    format: "{:.0f}"
    columns:
      - {title: Plain, field: plain_accuracy}
      - {title: After small talk, field: padded_test_accuracy}
    rows: [shop, banking77/0, banking77/5]

  requests-and-rare-labels:
    header: Task
    run: noisy_text
    name: mean
    columns: [{title: Metric, text: metric}, {title: Mean}]
    rows:
      - title: Two requests per text
        metric: Texts that get both labels
        options: --part requests
        field: both_labels_rate
        format: "{:.0f}%"
      - &rare
        title: Rare label
        metric: Average precision
        options: --part rare
        field: average_precision
        teacher: true
      - {<<: *rare, metric: F1, field: f1}

  catch-all:
    header: Case
    run: noisy_text --part catch-all
    teacher: true
    overlap: true
    columns:
      - {title: Accuracy, field: accuracy}
      - {title: Recall of `other`, field: other_recall, format: "{:.0f}%"}
    rows:
      - {name: agnews, title: "`agnews`", only: [Accuracy]}
      - {name: agnews with cooking, title: "`agnews`, plus the unused label `cooking`", only: [Accuracy]}
      - {name: agnews with other, title: "`agnews`, plus `other`", only: [Accuracy]}
      - {name: shop among news, title: 100 shop texts among 600 news texts, only: [Recall of `other`]}
      - name: airline_complaints
        title: "`airline_complaints`, with `can't tell` as `other`"
        overlap: false
        only: [Recall of `other`]
      - {name: business with other, title: "`business` and `other`", only: [Accuracy]}
      - {name: business with not business, title: "`business` and `not business`", only: [Accuracy]}
      - {name: satisfied with other, title: "`satisfied` and `other`", only: [Accuracy]}
      - {name: satisfied with not satisfied, title: "`satisfied` and `not satisfied`", only: [Accuracy]}

  multi-label:
    run: taxonomy
    suffix: /auto
    columns:
      - {title: Micro-F1, field: micro_f1}
      - {title: Macro-F1, field: macro_f1}
      - {title: Example-F1, field: example_f1}
      - {title: P@1, field: precision_at_1}
    rows: [reuters, amazon531]

  metadata:
    header: Input
    run: taxonomy --sets cora --variants names,auto,meta,meta-random,meta-missing --no-teacher
    columns: [{title: Accuracy, field: accuracy}]
    rows:
      - {name: cora/names, title: Names}
      - {name: cora/auto, title: Corpus without metadata}
      - {name: cora/meta, title: Corpus with metadata}
      - {name: cora/meta-random, title: Corpus with one field of random values}
      - {name: cora/meta-missing, title: Metadata in the fit but not in prediction}

  pairs:
    run: methods --sets rte,mrpc --methods auto --config pairs --corpus-size 400
    suffix: /auto
    columns: [{title: Accuracy, field: accuracy}]
    rows: [rte, mrpc]

  privacy:
    run: privacy --sets agnews_official,banking77,sst2 --no-teacher
    format: "{}"
    columns:
      - title: Accuracy lost to the filter
        field: unfiltered_accuracy
        minus: default_accuracy
        format: "{:.1f}"
      - {title: Secrets saved, field: default_saved_secret_count}
      - {title: Secrets saved without the filter, field: unfiltered_saved_secret_count}
    rows: [agnews_official, banking77, sst2]

  papers:
    header: Method
    run: methods --papers
    columns:
      - {title: Data set, text: dataset}
      - {title: Accuracy, field: pseudo_label_accuracy}
      - {title: Published, text: published}
    rows:
      - title: westclass
        name: agnews_official/westclass
        dataset: agnews_official
        published: 82.3
        options: --methods westclass --sets agnews_official
      - title: lotclass
        name: agnews/lotclass
        dataset: agnews
        published: 86.4
        options: --methods lotclass --sets agnews
      - title: "lotclass, `epochs: 0`"
        name: agnews/lotclass
        dataset: agnews
        options: "--methods lotclass --sets agnews --settings 'epochs: 0'"
      - title: sstuning
        name: agnews/sstuning
        dataset: agnews
        published: 83.1
        options: --methods sstuning --sets agnews
      - title: "sstuning, `questions: 0`"
        name: agnews/sstuning
        dataset: agnews
        options: "--methods sstuning --sets agnews --settings 'questions: 0'"
      - title: supergen
        name: sst2/supergen
        dataset: sst2, 1,000 texts
        published: 92.8
        options: --methods supergen --sets sst2 --corpus-size 1000
      - title: "supergen, `{keep: 1, smoothing: 0, ensemble_weight: 0}`"
        name: sst2/supergen
        dataset: sst2, 1,000 texts
        options: >-
          --methods supergen --sets sst2 --corpus-size 1000
          --settings '{keep: 1, smoothing: 0, ensemble_weight: 0}'
      - title: fewgen, 16 examples per label
        name: sst2/fewgen
        dataset: sst2, 1,000 texts
        published: 93.1
        options: --methods fewgen --sets sst2 --corpus-size 1000 --examples-per-label 16
      - title: "fewgen, `token_weights: false`"
        name: sst2/fewgen
        dataset: sst2, 1,000 texts
        options: >-
          --methods fewgen --sets sst2 --corpus-size 1000 --examples-per-label 16
          --settings 'token_weights: false'

  throughput:
    run: throughput --sets agnews_official,banking77,hwu64,sst2
    suffix: /torch/512
    columns:
      - {title: "Texts/s, one core", field: texts_per_second, options: --cores 1, format: "{:,.0f}"}
      - {title: "Speedup, one core", field: speedup, options: --cores 1}
      - {title: "Speedup, two cores", field: speedup, options: --cores 2 --no-teacher}
      - title: Layers run
        field: layer_usage
        options: --part early-exits
        suffix: ""
        format: "{:.0f}%"
      - title: Accuracy lost
        field: full_encoder_accuracy
        minus: accuracy
        options: --part early-exits
        suffix: ""
    rows: [agnews_official, banking77, hwu64, sst2]

  fit-time:
    run: throughput --sets agnews_official --part fit
    suffix: /corpus
    columns:
      - {title: Texts, field: text_count, format: "{:,}"}
      - {title: Time, field: seconds, format: "{:.0f} s"}
      - {title: Peak memory, field: peak_gigabytes, format: "{:.1f} GB"}
    rows: [agnews_official]

  latency:
    header: Seconds
    run: latency --sets hwu64 --no-teacher
    format: "{:.0f}"
    columns: [{title: 300 texts, name: hwu64/small}, {title: "4,000 texts", name: hwu64/whole}]
    rows:
      - {title: "`weak train`, with its report", field: train_seconds}
      - {title: "`weak train` again, from the cache", field: cached_train_seconds}
      - {title: "`weak review`", field: review_seconds}
      - {title: "`nlp(text)`", field: call_seconds, format: "{:.2f}"}
      - {title: "`explain` on a short text", field: explain_seconds, format: "{:.2f}"}
      - {title: "`explain` on 20,000 characters", field: long_explain_seconds}

  standalone:
    header: ""
    run: standalone --sets agnews_official,sst2,banking77,hwu64,airline_complaints
    name: mean
    format: "{:,.0f}"
    columns: [{title: "`default`"}, {title: "`fast`", options: --config fast}]
    rows:
      - {title: "Installed size of the wheel, pip and all dependencies (MB)", field: installed_megabytes}
      - {title: "Start to first prediction, pipeline (s)", field: pipeline_startup_seconds}
      - {title: "Start to first prediction, wheel (s)", field: wheel_startup_seconds}
      - {title: "Peak memory, pipeline (MB)", field: pipeline_peak_megabytes}
      - {title: "Peak memory, wheel (MB)", field: wheel_peak_megabytes}

  warm-start:
    run: warm_start --no-teacher
    columns:
      - {title: Earlier model, field: earlier_accuracy}
      - {title: Plain fit, field: cold_accuracy}
      - {title: Warm start, field: warm_accuracy}
      - {title: With 200 new examples, field: warm_with_examples_accuracy}
      - {title: "Macro-F1, earlier model", field: earlier_macro_f1}
      - {title: "Macro-F1, warm start", field: warm_macro_f1}
      - {title: "Added label's recall, plain fit", field: cold_recall}
      - {title: "The same, warm start", field: warm_with_added_label_recall}
    rows: [airline_complaints, humaid_llm, scicite, fomc_llm, hwu64, mean]

  label-sets:
    run: label_sets --no-teacher
    format: "{:.2f}"
    columns:
      - {title: One after the other, field: unshared_ratio}
      - {title: "`predict_label_sets`", field: strings_ratio}
      - {title: "`nlp.pipe`", field: pipe_ratio}
    rows: [airline_complaints, hwu64, mean]

  fast-model:
    run: fast_model --sets sst2,agnews_official,hwu64,banking77
    columns:
      - {title: Labels, field: label_count, options: --cores 1, format: "{}"}
      - {title: "Accuracy, `fast`", field: fast_accuracy, options: --cores 1, teacher: true}
      - {title: "Accuracy, model2vec", field: model2vec_accuracy, options: --cores 1, teacher: true}
      - {title: "Accuracy, fastText", field: fasttext_accuracy, options: --cores 1, teacher: true}
      - {title: "Texts/s, `fast`", field: texts_per_second, options: --cores 1, format: "{:,.0f}"}
      - {title: Speedup over model2vec, field: model2vec_speedup, options: --cores 1}
      - {title: "The same, two cores", field: model2vec_speedup, options: --cores 2}
      - {title: Speedup over fastText, field: fasttext_speedup, options: --cores 1, format: "{:.0f}"}
    rows:
      - sst2
      - agnews_official
      - {name: dbpedia, run: &long_texts "fast_model --sets dbpedia,20news --corpus-size 2000"}
      - {name: 20news, run: *long_texts}
      - hwu64
      - banking77
