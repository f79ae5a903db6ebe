// Splits command lines into words, and quotes words for command lines.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace callsign {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

/// Splits at white space outside single or double quotes. Nothing is expanded. Throws BadOption if
/// a quote is left open.
Words split_words(std::string_view text);

/// Makes a name valid in a signature: "model.drop-rate" gives model_drop_rate.
std::string as_identifier(std::string_view name);

/// Doubles each `letter`, which is how CSV, Slurm and others escape their special character.
std::string doubling(char letter, std::string_view text);

/// These two quote words so that a POSIX shell, or split_words, reads them back unchanged.
std::string shell_quoted(const std::string& word);
std::string shell_line(const Words& words);

/// Whether `text` can be the tag of a Tagged value.
bool is_tag(std::string_view text);

}  // namespace callsign
