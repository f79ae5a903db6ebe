// The words of commands, to and from one text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace callsign {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

/// Splits at white space. Single or double quotes keep it in a word; nothing is expanded. Throws
/// BadOption if a quote is left open.
Words split_words(std::string_view text);

/// A name that a signature can hold: "model.drop-rate" gives model_drop_rate.
std::string as_identifier(std::string_view name);

/// With each `letter` twice, which is how CSV, Slurm and others escape theirs.
std::string doubling(char letter, std::string_view text);

/// What a POSIX shell, or split_words, reads as exactly this word, or these words.
std::string shell_quoted(const std::string& word);
std::string shell_line(const Words& words);

}  // namespace callsign
