// Values to Python objects. callsign._opening makes the object that a tagged value stands for.
#include "arrow.hpp"
#include "values.hpp"

namespace callsign::python {
namespace {

class Maker {
 public:
  Maker(bool copy, Opening opening) : copy_(copy), opening_(opening) {}

  nb::object make(const Value& value, const Type& wanted) const {
    switch (value.kind()) {
      case Value::Kind::none:
        break;
      case Value::Kind::reference:
        throw NotData("a reference or a future can stand only in a call's arguments");
      case Value::Kind::boolean:
        return nb::bool_(*value.get_if<bool>());
      case Value::Kind::integer:
        return nb::int_(*value.get_if<std::int64_t>());
      case Value::Kind::big_integer:
        return checked(PyLong_FromString(value.get_if<BigInt>()->decimal().c_str(), nullptr, 10));
      case Value::Kind::real:
        return nb::float_(*value.get_if<double>());
      case Value::Kind::str:
        return text_to_python(*value.get_if<std::string>());
      case Value::Kind::bytes:
        return nb::bytes(value.get_if<Bytes>()->data(), value.get_if<Bytes>()->size());
      case Value::Kind::tensor: {
        const Tensor& tensor = *value.get_if<Tensor>();
        return to_array(copy_ ? Tensor::copy_of(tensor.dtype(), tensor.shape(), tensor.data())
                              : tensor);
      }
      case Value::Kind::list:
        return make_list(*value.items(), without_optional(wanted));
      case Value::Kind::tuple:
        return checked(PyList_AsTuple(make_list(*value.items(), without_optional(wanted)).ptr()));
      case Value::Kind::dict: {
        nb::dict dict;
        for (const auto& [key, item] : *value.get_if<Dict>()) {
          dict[make(detail::key_value(key), wanted)] =
              make(item, entry_type(without_optional(wanted), key));
        }
        return dict;
      }
      case Value::Kind::tagged:
        return open(value, without_optional(wanted));
    }
    return nb::none();
  }

 private:
  nb::object make_list(const List& items, const Type& wanted) const {
    nb::object list = checked(PyList_New(static_cast<Py_ssize_t>(items.size())));
    for (std::size_t at = 0; at < items.size(); ++at) {
      PyList_SetItem(list.ptr(), static_cast<Py_ssize_t>(at),
                     make(items[at], item_type(wanted, at)).release().ptr());
    }
    return list;
  }

  nb::object open(const Value& value, const Type& wanted) const {
    const Tagged& tagged = *value.get_if<Tagged>();
    if (const Ref* ref =
            tagged.tag() == detail::ref_tag ? tagged.content().get_if<Ref>() : nullptr) {
      return nb::cast(*ref);
    }
    if (const List* parts = tagged.tag() == detail::actor_tag ? tagged.content().items() : nullptr;
        parts != nullptr && parts->size() == 2 && parts->back().get_if<Ref>() != nullptr) {
      return nb::module_::import_("callsign._task_cluster")
          .attr("open_actor")(make(parts->front(), {}), *parts->back().get_if<Ref>());
    }
    if (tagged.tag() == Table::tag) {
      require_safe_for_arrow(Table(value));
    }
    return nb::module_::import_("callsign._opening")
        .attr("open_tagged")(text_to_python(tagged.tag()), make(tagged.content(), {}),
                             text_to_python(wanted.library), static_cast<int>(opening_));
  }

  bool copy_;
  Opening opening_;
};

}  // namespace

nb::object to_python(const Value& value, bool copy, const Type& wanted, Opening opening) {
  return Maker(copy, opening).make(value, wanted);
}

}  // namespace callsign::python
