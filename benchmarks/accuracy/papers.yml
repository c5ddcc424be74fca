# Each paper's patterns and label words, for `methods --papers`: method, then set, then the
# method's settings. `labels` replaces the set's bare names. Its keywords and descriptions
# are model-written, in the form that the label-description paper sets out.

promptclass:
  agnews:
    patterns: "{mask} News: {text}"
  sst2:
    patterns: "{text} It was {mask}."
    words: [[negative, bad], [positive, good]]

ipet:
  agnews:
    patterns: &pet_patterns
      - "{mask}: {text}"
      - "{mask} - {text}"
      - "{text} ({mask})"
      - "{mask} News: {text}"
      - "[Category: {mask}] {text}"
    words: &news_words [[politics, World], [sports, Sports], [business, Business], [technology, Tech]]

pet:
  agnews:
    patterns: *pet_patterns
    words: *news_words

labeldesc:
  agnews:
    patterns: "{mask} News: {text}"
    words: *news_words
    labels:
      - name: politics
        keywords: [world, international, government]
        description: >-
          The affairs of countries, their leaders and their peoples. World news covers elections,
          wars, diplomacy and other events abroad.
      - name: sports
        keywords: [athletics, football, racing]
        description: >-
          Physical contests that are played by rules. Athletes and teams compete in matches,
          leagues and championships.
      - name: business
        keywords: [finance, money, trade]
        description: >-
          The buying and selling of goods and services for profit. Companies report earnings, and
          markets set the prices of shares and commodities.
      - name: technology
        keywords: [science, computers, software]
        description: >-
          The use of scientific knowledge for practical ends. Researchers and engineers develop
          new devices, programs and networks.
  sst2:
    patterns: "{text} It was {mask}."
    words: [[negative, awful], [positive, great]]
    labels:
      - name: negative
        keywords: [awful, terrible, horrible, dreadful, bad, unpleasant, lousy, poor, disappointing]
      - name: positive
        keywords: [great, amazing, excellent, fantastic, good, nice, pleasant, fine, enjoyable]

# The keywords of the WeSTClass authors' repository. ConWea's has none for AG News.
westclass:
  agnews_large: &news_keywords
    labels:
      - {name: politics, keywords: [government, military, war]}
      - {name: sports, keywords: [basketball, football, athletes]}
      - {name: business, keywords: [stocks, markets, industries]}
      - {name: technology, keywords: [computer, telescope, software]}

conwea:
  agnews: *news_keywords

zerogen:
  sst2:
    generator: openai-community/gpt2
    subject_prompt: 'Movie: "'
    prompts: 'The movie review in {label} sentiment for movie "{subject}" is: "'

# The authors' openers, pattern and words. Their prompts are CTRL's control codes, which mean
# nothing to GPT-2, so these prompts are model-written.
supergen:
  sst2:
    <<: &film_reviews
      generator: openai-community/gpt2
      prompts:
        - [negative, The film is bad., The film is terrible., The film is awful.]
        - [positive, The film is good., The film is great., The film is excellent.]
      patterns: "{text} It was {mask}."
      words: [[negative, terrible], [positive, great]]
    openers: [The movie, The film, This movie, This film]

fewgen:
  sst2: *film_reviews
