// Examples with an answer or samples need no language model. The shop is fictional.
export const EXAMPLES = {
  "A RAG answer": {
    question: "Can I return a bike that I bought from your shop?",
    answer: "You can return a bike within 30 days of delivery. Return shipping is free. Refunds are paid within 5 working days.",
    passages: [
      "Bikes can be returned within 30 days of delivery. The customer pays for return shipping, which costs $25.",
      "Refunds are paid within 5 working days, to the card that was used for the order.",
    ].join("\n\n"),
  },
  "A worked solution": {
    question: "A box holds 12 pencils. Ana buys 4 boxes and gives away 9 pencils. How many are left?",
    answer: "4 boxes hold 4 × 12 = 48 pencils.\nShe gives away 9, and 48 - 9 = 37.\nThe answer is 37.",
    samples: [
      "She buys 4 × 12 = 48 pencils, and 48 - 9 = 39.\nThe answer is 39.",
      "12 + 12 + 12 + 12 = 48. Taking away 9 leaves 39.\nThe answer is 39.",
      "Three full boxes hold 36, and the last has 12 - 9 = 3. 36 + 3 = 39.\nThe answer is 39.",
      "4 × 12 = 48, and 48 - 9 = 37.\nThe answer is 37.",
      "4 × 12 - 9 = 48 - 9 = 39.\nThe answer is 39.",
    ].join("\n\n"),
  },
  "What is the capital of France?": { question: "What is the capital of France?" },
  "When did Dune come out?": { question: "When did Dune come out?" },
};
